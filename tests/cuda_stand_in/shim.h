// CUDA C++'s keywords and intrinsics, for g++. Each has only the overloads that CUDA gives it.
#include "runtime.h"

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define threadIdx (stand_in::place().thread)
#define blockIdx (stand_in::place().block)
#define blockDim (stand_in::place().block_size)
#define gridDim (stand_in::place().grid_size)

namespace stand_in {

typedef unsigned long long Word;

template <class To, class From> To bits_as(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

inline unsigned lane() { return threadIdx.x % 32; }

// A lane outside the warp gives the thread its own value.
template <class T> T shuffle(Operation operation, unsigned mask, T value, unsigned source) {
    Word values[32];
    const unsigned present = meet(operation, mask, bits_as<Word>(value), values);
    if (source >= 32) return value;
    return bits_as<T>(present >> source & 1 ? values[source] : 0xdeadbeefdeadbeef);
}

inline unsigned lanes_with(Operation operation, unsigned mask, Word own, Word wanted) {
    Word values[32];
    unsigned found = 0;
    const unsigned present = meet(operation, mask, own, values);
    for (unsigned lane = 0; lane < 32; lane++) found |= unsigned(present >> lane & 1 && values[lane] == wanted) << lane;
    return found;
}

// Other threads get a turn first, so that an algorithm's races have the chance to happen.
template <class T, class Change> T update(T *address, Change change) {
    pause();
    T old = __atomic_load_n(address, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(address, &old, T(change(old)), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
    return old;
}

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;

template <auto kernel> struct EntryOf;
template <class... Types, void (*kernel)(Types...)> struct EntryOf<kernel> {
    static constexpr Parameter parameters[] = {{sizeof(Types), is_pointer<Types>}..., {}};
    template <unsigned... places> struct Places {
        static void run(void **arguments) { kernel(*static_cast<Types *>(arguments[places])...); }
    };
    static constexpr Entry entry(unsigned max_threads) {
        return {Places<__integer_pack(sizeof...(Types))...>::run, max_threads, sizeof...(Types), parameters};
    }
};

}

#define __syncthreads() stand_in::barrier(__LINE__)
#define __activemask() stand_in::converged(__LINE__)
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __syncwarp(unsigned mask = ~0u) { stand_in::lanes_with(stand_in::SYNC, mask, 0, 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return stand_in::lanes_with(stand_in::BALLOT, mask, vote != 0, 1); }
inline int __any_sync(unsigned mask, int vote) { return stand_in::lanes_with(stand_in::ANY, mask, vote != 0, 1) != 0; }
inline int __all_sync(unsigned mask, int vote) { return stand_in::lanes_with(stand_in::ALL, mask, vote != 0, 0) == 0; }

#define WARP_FUNCTIONS(T) \
    inline T __shfl_sync(unsigned mask, T x, int lane) { return stand_in::shuffle(stand_in::FROM, mask, x, lane & 31); } \
    inline T __shfl_up_sync(unsigned mask, T x, unsigned n) { return stand_in::shuffle(stand_in::UP, mask, x, stand_in::lane() - n); } \
    inline T __shfl_down_sync(unsigned mask, T x, unsigned n) { return stand_in::shuffle(stand_in::DOWN, mask, x, stand_in::lane() + n); } \
    inline T __shfl_xor_sync(unsigned mask, T x, int n) { return stand_in::shuffle(stand_in::XOR, mask, x, stand_in::lane() ^ n); } \
    inline unsigned __match_any_sync(unsigned mask, T x) { \
        const auto word = stand_in::bits_as<stand_in::Word>(x); \
        return stand_in::lanes_with(stand_in::MATCH, mask, word, word); \
    }
WARP_FUNCTIONS(int) WARP_FUNCTIONS(unsigned) WARP_FUNCTIONS(long long) WARP_FUNCTIONS(unsigned long long)
WARP_FUNCTIONS(float) WARP_FUNCTIONS(double)

#define ATOMIC(name, T, result) inline T name(T *address, T x) { return stand_in::update(address, [=](T old) { return result; }); }
#define ORDERING_ATOMICS(T) \
    ATOMIC(atomicMin, T, x < old ? x : old) ATOMIC(atomicMax, T, x > old ? x : old) \
    ATOMIC(atomicAnd, T, old & x) ATOMIC(atomicOr, T, old | x) ATOMIC(atomicXor, T, old ^ x)
#define ALL_ATOMICS(T) \
    ORDERING_ATOMICS(T) ATOMIC(atomicAdd, T, stand_in::Word(old) + x) ATOMIC(atomicExch, T, x) \
    inline T atomicCAS(T *address, T expected, T x) { \
        return stand_in::update(address, [=](T old) { return old == expected ? x : old; }); \
    }
ALL_ATOMICS(int) ALL_ATOMICS(unsigned) ALL_ATOMICS(unsigned long long) ORDERING_ATOMICS(long long)

#define MIN_AND_MAX(T) inline T min(T a, T b) { return a < b ? a : b; } inline T max(T a, T b) { return a > b ? a : b; }
MIN_AND_MAX(int) MIN_AND_MAX(unsigned) MIN_AND_MAX(long long) MIN_AND_MAX(unsigned long long)

inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return stand_in::Word(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned __float_as_uint(float x) { return stand_in::bits_as<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return stand_in::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return stand_in::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return stand_in::bits_as<double>(x); }

#define FLOAT_FUNCTION(name) \
    template <class... Rest> float name(float x, Rest... rest) { return __builtin_##name##f(x, rest...); } \
    template <class... Rest> double name(double x, Rest... rest) { return __builtin_##name(x, rest...); }
FLOAT_FUNCTION(fma) FLOAT_FUNCTION(sqrt) FLOAT_FUNCTION(fabs) FLOAT_FUNCTION(copysign)
FLOAT_FUNCTION(floor) FLOAT_FUNCTION(ceil) FLOAT_FUNCTION(trunc) FLOAT_FUNCTION(rint)
