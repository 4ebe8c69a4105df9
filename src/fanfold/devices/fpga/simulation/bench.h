// What the test bench knows of a Verilated design.
#pragma once

#include <cstdint>
#include <cstring>
#include <new>

class VerilatedContext;

struct Zeroed {};

inline void* operator new(size_t size, std::align_val_t alignment, Zeroed) {
    return std::memset(operator new(size, alignment), 0, size);
}

struct Device {
    void* model;
    void (*evaluate)(void* model);
    void (*destroy)(void* model);
    uint8_t *clock, *reset;

    // The AXI top level. Stream data is little-endian, as Verilator stores it on such a host.
    uint8_t *awvalid, *awready, *wvalid, *wready, *bvalid, *bready, *arvalid, *arready, *rvalid, *rready;
    uint16_t *awaddr, *araddr;
    uint32_t *wdata, *rdata;
    uint8_t *in_valid, *in_ready, *out_valid, *out_ready, *irq;
    void *in_data, *out_data;

    // The serial top level.
    uint8_t *rx, *tx, *phase;
};

using Create = void (*)(VerilatedContext*, Device*);
