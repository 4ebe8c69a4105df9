/* Loops that do nothing but load one part of a core, on every thread. Each returns the work that it did. */
#include <omp.h>
#include <stdint.h>

#if defined __AVX512F__
#define BYTES 64
#elif defined __AVX2__
#define BYTES 32
#else
#define BYTES 16
#endif
#define LANES (BYTES / 4)

typedef float Floats __attribute__((vector_size(BYTES)));
typedef uint32_t Words __attribute__((vector_size(BYTES), aligned(4)));

/* The compiler must compute x, and can assume nothing of it afterwards. */
#ifdef __aarch64__
#define OPAQUE(x) __asm__ volatile("" : "+w"(x))
#else
#define OPAQUE(x) __asm__ volatile("" : "+v"(x))
#endif

/* Two sets of chains fill sixteen registers, and are enough to hide each operation's latency. */
#define CHAINS 7
#define EACH_CHAIN _Pragma("GCC unroll 8") for (int k = 0; k < CHAINS; k++)

#define TWO_OPERATIONS(name, Vector, first, second)                        \
    double name(int64_t steps) {                                           \
        _Pragma("omp parallel") {                                          \
            Vector one = (Vector){0} + 1, a[CHAINS], b[CHAINS];            \
            OPAQUE(one);                                                   \
            EACH_CHAIN a[k] = b[k] = one;                                  \
            for (int64_t step = 0; step < steps; step++)                   \
                EACH_CHAIN {                                               \
                    Vector x = a[k] first one, y = b[k] second one;        \
                    OPAQUE(x);                                             \
                    OPAQUE(y);                                             \
                    a[k] = x, b[k] = y;                                    \
                }                                                          \
        }                                                                  \
        return 2.0 * CHAINS * LANES * steps * omp_get_max_threads();       \
    }

TWO_OPERATIONS(multiply_and_add, Floats, *, +)
TWO_OPERATIONS(add_and_xor, Words, +, ^)

double divide_and_root(int64_t steps) {
#pragma omp parallel
    for (int64_t step = 0; step < steps; step++) {
        Floats x = (Floats){0} + 1.7f, y = (Floats){0} + 2.3f, root;
        OPAQUE(x);
        OPAQUE(y);
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            root[lane] = __builtin_sqrtf(x[lane]);
        y = x / y;
        OPAQUE(root);
        OPAQUE(y);
    }
    return 2.0 * LANES * steps * omp_get_max_threads();
}

double store_bytes(int64_t steps) {
#pragma omp parallel
    {
        volatile uint8_t bytes[256];
        for (int64_t step = 0; step < steps; step++)
#pragma GCC unroll 64
            for (int k = 0; k < 64; k++)
                bytes[k * 4] = step;
    }
    return 64.0 * steps * omp_get_max_threads();
}

/* Each thread walks `streams` parts of its share side by side, prefetching `ahead` bytes on if that is not 0.
 * Which pattern is fastest depends on the processor. */
double read_memory(int64_t length, const char *memory, int64_t streams, int64_t ahead) {
    const int64_t threads = omp_get_max_threads(), part = length / threads / streams / 256 * 256;
#pragma omp parallel
    {
        const char *share = memory + omp_get_thread_num() * streams * part;
        for (int64_t at = 0; at < part; at += 256)
            for (int64_t stream = 0; stream < streams; stream++) {
                const char *lines = share + stream * part + at;
                if (ahead)
                    for (int k = 0; k < 256; k += 64)
                        __builtin_prefetch(lines + ahead + k);
                Words seen = {0};
                for (int k = 0; k < 256; k += BYTES)
                    seen |= *(const Words *)(lines + k);
                OPAQUE(seen);
            }
    }
    return threads * streams * part;
}
