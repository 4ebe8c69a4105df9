// A block's threads as fibers. They run one at a time, in an order that changes, and never in lock step.
#undef _FORTIFY_SOURCE  // whose longjmp refuses to change stacks
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime.h"

namespace stand_in {
namespace {

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 1 << 20, GUARD_BYTES = 1 << 16;
enum State { RUNNING, AT_BARRIER, MEETING, CONVERGING, EXITED };

struct Fiber {
    jmp_buf resume;
    bool has_stack;
    State state;
    Place place;
    int site;
    Operation operation;
    unsigned mask;
    unsigned long long value, *values;
};

struct Block {
    Fiber fibers[MAX_THREADS], *current;
    jmp_buf scheduler;
    const Entry *entry;
    void **arguments;
    unsigned threads, seed;
    const char *failure;
};

thread_local Block *block;

void switch_out(State state) {
    Fiber &fiber = *block->current;
    fiber.state = state;
    if (!_setjmp(fiber.resume)) _longjmp(block->scheduler, 1);
}

void fiber_main() {
    for (;;) {
        block->entry->run(block->arguments);
        switch_out(EXITED);
    }
}

// swapcontext makes a system call, so it only starts a fiber.
__attribute__((noinline)) void switch_to(Fiber &fiber) {
    block->current = &fiber;
    if (_setjmp(block->scheduler)) return;
    if (fiber.has_stack) _longjmp(fiber.resume, 1);
    fiber.has_stack = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES - (&fiber - block->fibers) % 64 * 1088;  // spread over the cache's sets
    context.uc_stack.ss_sp = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(context.uc_stack.ss_sp, GUARD_BYTES, PROT_NONE);
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

template <class Test> unsigned lanes_where(Fiber *warp, unsigned lanes, Test test) {
    unsigned found = 0;
    for (unsigned lane = 0; lane < lanes; lane++) found |= unsigned(test(warp[lane])) << lane;
    return found;
}

void release_warp(Fiber *warp, unsigned lanes) {
    for (unsigned first = 0; first < lanes; first++) {
        const Fiber &leader = warp[first];
        unsigned group = 0;
        if (leader.state == CONVERGING) {
            group = lanes_where(warp, lanes, [&](Fiber &f) { return f.state == CONVERGING && f.site == leader.site; });
        } else if (leader.state == MEETING) {
            group = lanes_where(warp, lanes, [&](Fiber &f) {
                return f.state == MEETING && f.mask == leader.mask && f.operation == leader.operation;
            });
            if (group != (leader.mask & lanes_where(warp, lanes, [](Fiber &f) { return f.state != EXITED; }))) continue;
        }
        if (!group) continue;
        unsigned long long values[32];
        for (unsigned lane = 0; lane < lanes; lane++) values[lane] = warp[lane].value;
        for (unsigned lane = 0; lane < lanes; lane++) {
            if (!(group >> lane & 1)) continue;
            if (warp[lane].state == MEETING) memcpy(warp[lane].values, values, sizeof values);
            warp[lane].mask = group;
            warp[lane].state = RUNNING;
        }
    }
}

// Lets go those who have waited enough, and says whether any thread can run.
bool release() {
    Fiber *fibers = block->fibers;
    const unsigned threads = block->threads;
    for (unsigned first = 0; first < threads; first += 32) release_warp(fibers + first, threads - first < 32 ? threads - first : 32);
    unsigned counts[EXITED + 1] = {};
    for (unsigned i = 0; i < threads; i++) counts[fibers[i].state]++;
    if (counts[RUNNING] || counts[EXITED] == threads) return counts[RUNNING];
    if (counts[MEETING]) block->failure = "a lane in a warp function's mask never called it";
    for (unsigned i = 0; i < threads && !block->failure; i++) {
        if (fibers[i].state != AT_BARRIER || fibers[i].site != fibers[0].site)
            block->failure = "not all of a block's threads reached the same __syncthreads";
        fibers[i].state = RUNNING;
    }
    return !block->failure;
}

void run_block() {
    const unsigned threads = block->threads;
    do {
        block->seed = block->seed * 1664525 + 1013904223;
        const unsigned first = (block->seed >> 8) % threads, step = block->seed >> 31 ? 1 : threads - 1;
        for (unsigned turn = 0; turn < threads && !block->failure; turn++) {
            Fiber &fiber = block->fibers[(first + turn * step) % threads];
            if (fiber.state == RUNNING) switch_to(fiber);
        }
    } while (!block->failure && release());
}

}

const Place &place() { return block->current->place; }

void pause() { switch_out(RUNNING); }

void barrier(int site) {
    block->current->site = site;
    switch_out(AT_BARRIER);
}

unsigned converged(int site) {
    block->current->site = site;
    switch_out(CONVERGING);
    return block->current->mask;
}

unsigned meet(Operation operation, unsigned mask, unsigned long long value, unsigned long long *values) {
    Fiber &fiber = *block->current;
    if (!(mask >> fiber.place.thread.x % 32 & 1)) trap("a lane called a warp function whose mask leaves it out");
    fiber.operation = operation, fiber.mask = mask, fiber.value = value, fiber.values = values;
    switch_out(MEETING);
    return fiber.mask;
}

void trap(const char *cause) {
    block->failure = cause;
    _longjmp(block->scheduler, 1);
}

const char *run_grid(const Entry &entry, void **arguments, unsigned blocks, unsigned threads) {
    if (!block || block->failure) block = new Block();  // a failure leaves fibers in mid-kernel
    block->entry = &entry, block->arguments = arguments, block->threads = threads;
    const unsigned first = (block->seed >> 8) % blocks;
    for (unsigned turn = 0; turn < blocks && !block->failure; turn++) {
        for (unsigned i = 0; i < threads; i++) {
            block->fibers[i].state = RUNNING;
            block->fibers[i].place = {{i, 0, 0}, {(first + turn) % blocks, 0, 0}, {threads, 1, 1}, {blocks, 1, 1}};
        }
        run_block();
    }
    return block->failure;
}

}

// g++'s -fsanitize=alignment calls this. A GPU faults on such an access, and the host would not.
extern "C" void __ubsan_handle_type_mismatch_v1(void *, void *) { stand_in::trap("a misaligned address"); }
