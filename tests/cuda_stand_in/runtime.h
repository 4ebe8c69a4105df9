// What a kernel that was compiled for the host and the stand-in driver know of each other.
#pragma once

namespace stand_in {

struct Dim3 { unsigned x, y, z; };
struct Place { Dim3 thread, block, block_size, grid_size; };
struct Parameter { unsigned size; bool is_pointer; };

enum Operation { FROM, UP, DOWN, XOR, MATCH, BALLOT, ANY, ALL, SYNC };

struct Entry {
    void (*run)(void **arguments);
    unsigned max_threads, count;
    const Parameter *parameters;
};

// For the running thread. `site` tells one call in the source from another.
const Place &place();
void pause();
void barrier(int site);
unsigned converged(int site);
// Waits for the lanes in the mask, which must all do the same `operation`, and gives each one's value.
// Returns the lanes that took part.
unsigned meet(Operation operation, unsigned mask, unsigned long long value, unsigned long long *values);
[[noreturn]] void trap(const char *cause);

// For the driver. Returns why the kernel failed, or null.
const char *run_grid(const Entry &entry, void **arguments, unsigned blocks, unsigned threads);

}
