// Clocks a design. It plays a processor on AXI4-Lite and a DMA engine on each stream, or a serial adapter.
#include "bench.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

#include "verilated.h"

namespace {

constexpr int RESET_CYCLES = 4;
constexpr int BUS_PATIENCE = 1000;
constexpr int CYCLES_PER_BIT = 5;

struct Bench {
    VerilatedContext context;
    Device pins{};

    size_t in_bytes = 0, out_bytes = 0;
    const uint8_t* sending = nullptr;
    size_t unsent = 0;
    std::vector<uint8_t> received;
    uint64_t random = 0;
    uint32_t stalls = 0;  // out of 2**32
    bool in_held = false;

    int bit_phase = -1;  // cycles into the byte that the design is sending
    uint8_t byte = 0;

    bool stall() {
        random = random * 6364136223846793005u + 1442695040888963407u;
        return random >> 32 < stalls;
    }

    void edge(uint8_t level) {
        *pins.clock = level;
        pins.evaluate(pins.model);
    }

    // The first half of a cycle, after which handshakes can be seen.
    void settle() {
        if (pins.in_valid) {
            // AXI forbids withdrawing a beat, and says nothing of the data between beats.
            *pins.in_valid = in_held = unsent && (in_held || !stall());
            std::memset(pins.in_data, random >> 40, in_bytes);
            if (in_held) std::memcpy(pins.in_data, sending, in_bytes);
        }
        *pins.out_ready = !stall();
        edge(0);
        if (in_held && *pins.in_ready) {
            sending += in_bytes;
            unsent--;
            in_held = false;
        }
        if (*pins.out_valid && *pins.out_ready) {
            auto* beat = static_cast<uint8_t*>(pins.out_data);
            received.insert(received.end(), beat, beat + out_bytes);
        }
    }

    // One transaction. Each request is withdrawn once it has been taken.
    bool transact(uint8_t* valid, uint8_t* ready, uint8_t* answered, uint32_t* answer) {
        *valid = 1;
        for (int cycle = 0; cycle < BUS_PATIENCE; cycle++) {
            settle();
            bool taken = *ready, data_taken = *pins.wready, done = *answered;
            *answer = *pins.rdata;
            edge(1);
            if (taken) *valid = 0;
            if (data_taken) *pins.wvalid = 0;
            if (done) return true;
        }
        return false;
    }

    void serial_bit(bool level) {
        *pins.rx = level;
        for (int cycle = 0; cycle < CYCLES_PER_BIT; cycle++) {
            *pins.phase ^= 1;
            edge(0);
            edge(1);
            if (bit_phase < 0 && *pins.tx) continue;
            if (++bit_phase % CYCLES_PER_BIT != CYCLES_PER_BIT / 2) continue;
            if (bit_phase / CYCLES_PER_BIT < 9) {
                byte = byte >> 1 | *pins.tx << 7;
            } else {
                received.push_back(byte);
                bit_phase = -1;
            }
        }
    }
};

}  // namespace

extern "C" {

Bench* bench_open(Create create, size_t in_bytes, size_t out_bytes, uint32_t stalls, uint64_t seed) {
    auto* bench = new Bench;
    bench->context.threads(1);
    create(&bench->context, &bench->pins);
    bench->in_bytes = in_bytes;
    bench->out_bytes = out_bytes;
    bench->stalls = stalls;
    bench->random = seed;
    Device& pins = bench->pins;
    if (pins.rx) {
        *pins.rx = 1;
    } else {
        *pins.bready = *pins.rready = 1;
    }
    for (int cycle = 0; cycle < RESET_CYCLES; cycle++) {
        bench->edge(0);
        bench->edge(1);
    }
    *pins.reset = 1;
    return bench;
}

void bench_close(Bench* bench) {
    Verilated::threadContextp(&bench->context);
    bench->pins.destroy(bench->pins.model);
    delete bench;
}

bool bench_write(Bench* bench, uint32_t address, uint32_t step, const uint32_t* words, size_t count) {
    Device& pins = bench->pins;
    uint32_t ignored;
    for (size_t i = 0; i < count; i++, address += step) {
        *pins.awaddr = address;
        *pins.wdata = words[i];
        *pins.wvalid = 1;
        if (!bench->transact(pins.awvalid, pins.awready, pins.bvalid, &ignored)) return false;
    }
    return true;
}

bool bench_read(Bench* bench, uint32_t address, uint32_t step, uint32_t* words, size_t count) {
    Device& pins = bench->pins;
    for (size_t i = 0; i < count; i++, address += step) {
        *pins.araddr = address;
        if (!bench->transact(pins.arvalid, pins.arready, pins.rvalid, words + i)) return false;
    }
    return true;
}

void bench_send(Bench* bench, const uint8_t* beats, size_t count) {
    bench->sending = beats;
    bench->unsent = count;
    bench->in_held = false;
}

// Until the interrupt, or for about this long.
void bench_wait(Bench* bench, double seconds) {
    using Clock = std::chrono::steady_clock;
    auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
    for (unsigned cycle = 1; !*bench->pins.irq && (cycle % 64 || Clock::now() < deadline); cycle++) {
        bench->settle();
        bench->edge(1);
    }
}

// Sends these bytes on the serial line, and leaves it idle for a few more bits.
void bench_serial(Bench* bench, const uint8_t* bytes, size_t count, size_t idle_bits) {
    for (size_t i = 0; i < count; i++) {
        unsigned frame = 1 << 9 | bytes[i] << 1;
        for (int bit = 0; bit < 10; bit++) bench->serial_bit(frame >> bit & 1);
    }
    while (idle_bits--) bench->serial_bit(1);
}

size_t bench_received(Bench* bench) { return bench->received.size(); }

void bench_take(Bench* bench, uint8_t* bytes) {
    std::copy(bench->received.begin(), bench->received.end(), bytes);
    bench->received.clear();
}

}
