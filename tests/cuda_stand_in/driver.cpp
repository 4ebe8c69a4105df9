// libcuda without a GPU: the calls that fanfold makes, declared by NVIDIA's own cuda.h.
//
// It holds its caller to the driver API's documentation, and records each breach as a violation. A command
// runs only once the host asks about an event that depends on it, so a missing wait gives wrong data.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "runtime.h"

struct CUctx_st {
    int architecture;
    size_t capacity = 256 << 20, used = 0;
    bool is_retained = false;
    CUresult sticky = CUDA_SUCCESS;  // after a kernel has failed, every call gives this
    CUstream legacy = nullptr;
};

struct Command {
    std::function<void()> run;
    std::vector<CUdeviceptr> uses;
    CUstream after = nullptr;  // for a wait: until that stream has finished `until` commands
    size_t until = 0;
};

struct CUstream_st {
    CUcontext context;
    std::deque<Command> commands;
    size_t submitted = 0, demanded = 0, finished = 0;
    std::condition_variable wake;
};

struct CUevent_st { CUcontext context; CUstream stream; size_t until; };
struct CUfunc_st { CUmodule module; const stand_in::Entry *entry; };
struct CUmod_st { CUcontext context; void *library; std::deque<CUfunc_st> functions; };

namespace {

constexpr size_t PAGE = 4096, ALIGNMENT = 256;
constexpr int UNITS = 2, MAX_THREADS = 1024;

struct Region { CUcontext context; size_t size; bool is_pinned; };
struct Fault { long calls_left; CUresult result; };

// Never destroyed, since the streams' threads outlive `main`.
struct State {
    std::mutex mutex;
    std::condition_variable progress;
    pid_t process = 0;
    CUctx_st devices[3] = {{90}, {75}, {52}};
    std::map<CUdeviceptr, Region> regions;
    std::set<const void *> streams, events, modules, functions;
    std::map<std::string, std::string> images;  // and the library that each was also compiled to
    std::map<std::string, Fault> faults;
    std::map<std::string, long long> counts;
    std::string violations;
} &state = *new State;

thread_local std::vector<CUcontext> contexts;
using Lock = std::unique_lock<std::mutex>;

int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

CUresult violation(const char *call, const char *rule, CUresult result) {
    state.violations += std::string(call) + ": " + rule + "\n";
    return result;
}

CUresult injected(const std::string &call) {
    state.counts[call]++;
    const auto fault = state.faults.find(call);
    return fault != state.faults.end() && fault->second.calls_left-- == 0 ? fault->second.result : CUDA_SUCCESS;
}

#define REQUIRE(condition, result) if (!(condition)) return violation(call, #condition, CUDA_ERROR_##result)
#define BEGIN \
    const char *call = __func__; \
    Lock lock(state.mutex); \
    if (CUresult fault = injected(std::string(call, strcspn(call, "_")))) return fault
#define INITIALIZED BEGIN; REQUIRE(state.process == getpid(), NOT_INITIALIZED)
#define ON_DEVICE(device) INITIALIZED; REQUIRE(device >= 0 && device < setting("STAND_IN_DEVICES", 3), INVALID_DEVICE)
#define IN_CONTEXT \
    INITIALIZED; \
    REQUIRE(!contexts.empty(), INVALID_CONTEXT); \
    const CUcontext context = contexts.back(); \
    if (context->sticky) return context->sticky
#define ON_STREAM \
    IN_CONTEXT; \
    if (stream == CU_STREAM_LEGACY) stream = context->legacy; \
    REQUIRE(state.streams.count(stream) && stream->context == context, INVALID_HANDLE)

// The start of the allocation that holds these bytes, or 0.
CUdeviceptr region_of(CUdeviceptr address, size_t size, CUcontext context, bool is_pinned) {
    auto found = state.regions.upper_bound(address);
    if (found == state.regions.begin()) return 0;
    const auto &[start, region] = *--found;
    return region.context == context && region.is_pinned == is_pinned && address + size <= start + region.size ? start : 0;
}

#define DEVICE_MEMORY(address, size) region_of(address, size, context, false)
#define PINNED_MEMORY(address, size) region_of(CUdeviceptr(address), size, context, true)

size_t rounded(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// Full of junk, and just before a page that faults.
CUdeviceptr allocate(CUcontext context, size_t size, bool is_pinned) {
    const size_t pages = rounded(size, PAGE);
    char *mapping = (char *)mmap(0, pages + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    mprotect(mapping, pages, PROT_READ | PROT_WRITE);
    memset(mapping, 0xa5, pages);
    const auto address = CUdeviceptr(mapping + pages - rounded(size, ALIGNMENT));
    state.regions[address] = {context, size, is_pinned};
    return address;
}

bool is_in_use(CUdeviceptr resource) {
    for (const void *stream : state.streams)
        for (const Command &command : CUstream(stream)->commands)
            for (CUdeviceptr used : command.uses)
                if (used == resource) return true;
    return false;
}

CUresult release(const char *call, CUcontext context, CUdeviceptr address, bool is_pinned) {
    REQUIRE(address && region_of(address, 1, context, is_pinned) == address, INVALID_VALUE);
    REQUIRE(!is_in_use(address), INVALID_VALUE);
    const size_t size = state.regions[address].size;
    if (!is_pinned) context->used -= size;
    munmap((char *)(address / PAGE * PAGE) - PAGE, rounded(size, PAGE) + 2 * PAGE);
    state.regions.erase(address);
    return CUDA_SUCCESS;
}

void demand(CUstream stream, size_t until) {
    if (until > stream->demanded) stream->demanded = until, stream->wake.notify_one();
}

void serve(CUstream stream) {
    for (Lock lock(state.mutex);; stream->commands.pop_front(), stream->finished++, state.progress.notify_all()) {
        stream->wake.wait(lock, [=] { return stream->finished < stream->demanded; });
        Command &command = stream->commands.front();
        if (command.after) {
            demand(command.after, command.until);
            state.progress.wait(lock, [&] { return command.after->finished >= command.until; });
        } else if (!stream->context->sticky) {
            lock.unlock();
            command.run();
            lock.lock();
        }
    }
}

CUstream create_stream(CUcontext context) {
    const auto stream = new CUstream_st{context};
    state.streams.insert(stream);
    std::thread(serve, stream).detach();
    return stream;
}

CUresult submit(CUstream stream, Command command) {
    stream->commands.push_back(std::move(command));
    stream->submitted++;
    if (state.counts["eager"]) demand(stream, stream->submitted);
    return CUDA_SUCCESS;
}

template <class T>
CUresult fill(const char *call, CUstream stream, CUdeviceptr target, size_t pitch, T value, size_t width, size_t height) {
    const CUcontext context = stream->context;
    REQUIRE(target % sizeof(T) == 0 && pitch % sizeof(T) == 0 && width * sizeof(T) <= pitch, INVALID_VALUE);
    REQUIRE(DEVICE_MEMORY(target, (height - 1) * pitch + width * sizeof(T)), INVALID_VALUE);
    return submit(stream, {[=] {
        for (size_t row = 0; row < height; row++) std::fill_n((T *)(target + row * pitch), width, value);
    }, {DEVICE_MEMORY(target, 1)}});
}

}

// Devices and contexts

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STAND_IN_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    BEGIN;
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(state.process == 0 || state.process == getpid(), NOT_INITIALIZED);
    if (setting("STAND_IN_DEVICES", 3) == 0) return CUDA_ERROR_NO_DEVICE;
    state.process = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    INITIALIZED;
    *count = setting("STAND_IN_DEVICES", 3);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ON_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ON_DEVICE(device);
    snprintf(name, length, "Stand-in sm_%d", state.devices[device].architecture);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ON_DEVICE(device);
    *bytes = CUctx_st{}.capacity;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ON_DEVICE(device);
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = state.devices[device].architecture / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = state.devices[device].architecture % 10; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = UNITS; break;
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = MAX_THREADS; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 48 << 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = setting("STAND_IN_MODE", CU_COMPUTEMODE_DEFAULT); break;
        default: return violation(call, "the stand-in lacks this attribute", CUDA_ERROR_INVALID_VALUE);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ON_DEVICE(device);
    *context = &state.devices[device];
    if (!(*context)->is_retained) (*context)->legacy = create_stream(*context);
    (*context)->is_retained = true;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    INITIALIZED;
    REQUIRE(context >= state.devices && context < std::end(state.devices) && context->is_retained, INVALID_CONTEXT);
    contexts.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    INITIALIZED;
    REQUIRE(!contexts.empty(), INVALID_CONTEXT);
    *context = contexts.back();
    contexts.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    INITIALIZED;
    *context = contexts.empty() ? nullptr : contexts.back();
    return CUDA_SUCCESS;
}

// Memory. The real driver takes pageable memory too, but then a copy is not asynchronous.

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    IN_CONTEXT;
    REQUIRE(size > 0, INVALID_VALUE);
    if (context->used + size > context->capacity) return CUDA_ERROR_OUT_OF_MEMORY;
    context->used += size;
    *address = allocate(context, size, false);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    return release(call, context, address, false);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(size > 0 && flags == 0, INVALID_VALUE);
    *address = (void *)allocate(context, size, true);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    return release(call, context, CUdeviceptr(address), true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
    ON_STREAM;
    REQUIRE(DEVICE_MEMORY(target, size) && PINNED_MEMORY(source, size), INVALID_VALUE);
    state.counts["bytes to " + std::to_string(context - state.devices)] += size;
    const auto hash = [=] { return std::hash<std::string_view>()({(const char *)source, size}); };
    return submit(stream, {[=, before = hash()] {
        memcpy((void *)target, source, size);
        if (hash() != before) Lock(state.mutex), violation(call, "the source changed before the copy ran", CUDA_SUCCESS);
    }, {DEVICE_MEMORY(target, size), PINNED_MEMORY(source, size)}});
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
    ON_STREAM;
    REQUIRE(DEVICE_MEMORY(source, size) && PINNED_MEMORY(target, size), INVALID_VALUE);
    return submit(stream, {[=] { memcpy(target, (void *)source, size); }, {DEVICE_MEMORY(source, size), PINNED_MEMORY(target, size)}});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
    ON_STREAM;
    REQUIRE(DEVICE_MEMORY(target, size) && DEVICE_MEMORY(source, size), INVALID_VALUE);
    REQUIRE(target + size <= source || source + size <= target, INVALID_VALUE);
    return submit(stream, {[=] { memcpy((void *)target, (void *)source, size); }, {DEVICE_MEMORY(target, size), DEVICE_MEMORY(source, size)}});
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
    ON_STREAM;
    return fill(call, stream, target, count, value, count, 1);
}

CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
    ON_STREAM;
    return fill(call, stream, target, 2 * count, value, count, 1);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
    ON_STREAM;
    return fill(call, stream, target, 4 * count, value, count, 1);
}

CUresult cuMemsetD2D32Async(CUdeviceptr target, size_t pitch, unsigned value, size_t width, size_t height, CUstream stream) {
    ON_STREAM;
    return fill(call, stream, target, pitch, value, width, height);
}

// Streams and events

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);  // the legacy stream's implicit waits are not modelled
    *stream = create_stream(context);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ON_STREAM;
    const size_t until = stream->submitted;
    demand(stream, until);
    state.progress.wait(lock, [=] { return stream->finished >= until; });
    return context->sticky;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ON_STREAM;
    REQUIRE(state.events.count(event) && event->stream, INVALID_HANDLE);
    REQUIRE(flags == CU_EVENT_WAIT_DEFAULT, INVALID_VALUE);
    return submit(stream, {nullptr, {}, event->stream, event->until});
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT;
    REQUIRE((flags & ~CU_EVENT_DISABLE_TIMING) == 0, INVALID_VALUE);
    state.events.insert(*event = new CUevent_st{context});
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ON_STREAM;
    REQUIRE(state.events.count(event) && event->context == context, INVALID_HANDLE);
    event->stream = stream, event->until = stream->submitted;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    IN_CONTEXT;
    REQUIRE(state.events.count(event) && event->stream, INVALID_HANDLE);
    // The first answer is always no, unless the commands have already run. Later ones save the caller spinning.
    if (event->stream->demanded >= event->until)
        state.progress.wait_for(lock, std::chrono::milliseconds(5), [=] { return event->stream->finished >= event->until; });
    if (context->sticky) return context->sticky;
    demand(event->stream, event->until);
    return event->stream->finished >= event->until ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventDestroy(CUevent event) {
    IN_CONTEXT;
    REQUIRE(state.events.erase(event), INVALID_HANDLE);
    delete event;
    return CUDA_SUCCESS;
}

// Kernels

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    for (const auto &[known, path] : state.images) {
        if (std::mismatch(known.begin() + 1, known.end(), (const char *)image).first != known.end()) continue;
        REQUIRE(known[0] == char(context->architecture), NO_BINARY_FOR_GPU);
        void *library = dlopen(path.c_str(), RTLD_NOW);
        if (!library) return violation(call, dlerror(), CUDA_ERROR_INVALID_IMAGE);
        state.modules.insert(*module = new CUmod_st{context, library});
        return CUDA_SUCCESS;
    }
    return violation(call, "NVRTC did not make this image", CUDA_ERROR_INVALID_IMAGE);
}

CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    REQUIRE(state.modules.count(module) && module->context == context, INVALID_HANDLE);
    REQUIRE(!is_in_use(CUdeviceptr(module)), INVALID_VALUE);
    state.modules.erase(module);
    for (const auto &function : module->functions) state.functions.erase(&function);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_CONTEXT;
    REQUIRE(state.modules.count(module) && module->context == context, INVALID_HANDLE);
    const auto entry = (const stand_in::Entry *)dlsym(module->library, (std::string(name) + "_entry").c_str());
    REQUIRE(entry && dlsym(module->library, name), NOT_FOUND);  // so its name is not mangled
    state.functions.insert(*function = &module->functions.emplace_back(CUfunc_st{module, entry}));
    return CUDA_SUCCESS;
}

#define OF_FUNCTION REQUIRE(state.functions.count(function) && function->module->context == context, INVALID_HANDLE)

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT;
    OF_FUNCTION;
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, INVALID_VALUE);
    *value = function->entry->max_threads;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    if (index >= function->entry->count) return CUDA_ERROR_INVALID_VALUE;
    *offset = 0, *size = function->entry->parameters[index].size;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t shared) {
    IN_CONTEXT;
    OF_FUNCTION;
    REQUIRE(threads > 0 && shared == 0, INVALID_VALUE);
    *blocks = unsigned(threads) > function->entry->max_threads ? 0 : 1;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **parameters, void **extra) {
    ON_STREAM;
    OF_FUNCTION;
    const stand_in::Entry &entry = *function->entry;
    REQUIRE(blocks > 0 && blocks < 1u << 31 && threads > 0 && threads <= entry.max_threads, INVALID_VALUE);
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared == 0 && !extra, INVALID_VALUE);
    std::vector<CUdeviceptr> uses{CUdeviceptr(function->module)};
    std::vector<std::vector<char>> values;  // the driver copies them before it returns
    for (unsigned i = 0; i < entry.count; i++) {
        values.emplace_back((char *)parameters[i], (char *)parameters[i] + entry.parameters[i].size);
        if (!entry.parameters[i].is_pointer) continue;
        uses.push_back(DEVICE_MEMORY(*(CUdeviceptr *)parameters[i], 1));
        REQUIRE(uses.back(), INVALID_VALUE);
    }
    const CUresult crash = injected("kernel");
    return submit(stream, {[=, &entry]() mutable {
        std::vector<void *> arguments;
        for (auto &value : values) arguments.push_back(value.data());
        const char *failure = crash ? nullptr : stand_in::run_grid(entry, arguments.data(), blocks, threads);
        Lock lock(state.mutex);
        if (failure || crash) context->sticky = crash ? crash : violation(call, failure, CUDA_ERROR_LAUNCH_FAILED);
    }, uses});
}

CUresult cuGetProcAddress(const char *symbol, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *status) {
    *function = nullptr;
    static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    for (const char *suffix : {"", "_v2"})
        if (void *found = dlsym(self, (std::string(symbol) + suffix).c_str())) *function = found;
    if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

// NVRTC asks for the driver's private functions, for a cache that it can do without.
CUresult cuGetExportTable(const void **, const CUuuid *) { return CUDA_ERROR_NOT_SUPPORTED; }

// For the tests

extern "C" {

void stand_in_add_image(const char *image, size_t size, int architecture, const char *library) {
    Lock lock(state.mutex);
    state.images[char(architecture) + std::string(image, size)] = library;
}

void stand_in_fail(const char *call, long calls_before, CUresult result) {
    Lock lock(state.mutex);
    state.faults[call] = {calls_before, result};
}

void stand_in_leave_free(int device, size_t size) {
    Lock lock(state.mutex);
    state.devices[device].capacity = state.devices[device].used + size;
}

void stand_in_run_eagerly() {
    Lock lock(state.mutex);
    state.counts["eager"] = 1;
}

long long stand_in_count(const char *name) {
    Lock lock(state.mutex);
    return state.counts[name];
}

// Undoes the three above, repairs failed devices, and gives the violations since it was last called.
const char *stand_in_reset() {
    static std::string taken;
    Lock lock(state.mutex);
    for (auto &device : state.devices) device.capacity = CUctx_st{}.capacity, device.sticky = CUDA_SUCCESS;
    state.faults.clear();
    state.counts["eager"] = 0;
    taken = state.violations;
    state.violations.clear();
    return taken.c_str();
}

}
