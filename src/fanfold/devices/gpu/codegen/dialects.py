"""All that differs between CUDA C++ and OpenCL C. Each prelude defines the same small language:

- the types `i8` to `u64`, `f32` and `f64`; in memory a bool is a `u8`
- `KERNEL`, `DEVICE` (before a function), `GLOBAL` and `SHARED` (in a pointer's type), `SHARED_ARRAY`
- `RESTRICT` and `RARELY(condition)`, which are hints
- `thread_index()` within the group, `group_index()` and `group_count()`, all `u32`
- `sync_group()`, a barrier that orders the group's shared and global memory, and `fence()`, which orders a
  thread's global accesses for the whole device
- `global_OP_TYPE(pointer, value)` and `shared_OP_TYPE`, relaxed atomics that give the old value: see ATOMICS
- `peek`, `poke` and `peek_shared_TYPE`, for words that other threads may be changing: see RELAXED
- `bits_of_f32`, `f32_of_bits`, `bits_of_f64` and `f64_of_bits`, between floats and unsigned integers
- `clz_u32`, `clz_u64`, `popcount_u32`, `popcount_u64`, `mul_high_u64` and `mul_high_i64`
- `fma`, `sqrt`, `fabs`, `floor`, `ceil`, `trunc`, `rint` and `copysign`, for both float types
- if `warp` is above 1, for a whole warp at once: `shuffle_down(value, lanes)`, `shuffle_up(value, lanes)`,
  `shuffle_from(value, lane)` and `ballot(condition)`

`THREADS`, the size of a group, is defined before the prelude. Only a kernel that needs `f64` has it.
"""

from __future__ import annotations

from dataclasses import dataclass

# Each takes a pointer and a value; "cas" takes a pointer, the expected value and the new one.
ATOMICS = {
    "add": ("u32", "u64"),
    "or": ("u32", "u64"),
    "min": ("u32", "u64", "i64"),
    "max": ("u32", "u64", "i64"),
    "exchange": ("u32", "u64"),
    "cas": ("u32", "u64"),
}

# Relaxed atomic loads and stores. Neither CUDA's intrinsics nor OpenCL 1.2 has those, so they are volatile
# accesses. A race detector cannot know that, and is given real atomics by CHECK_RACES. The driver defines
# DEVICE_SCOPE where a later OpenCL has them, since a volatile load may be served by a unit's own cache.
RELAXED = """
#ifdef CHECK_RACES
#define peek(pointer) global_or_u64(pointer, 0)
#define poke(pointer, value) global_exchange_u64(pointer, value)
#define peek_shared_u32(pointer) shared_or_u32(pointer, 0)
#define peek_shared_u64(pointer) shared_or_u64(pointer, 0)
#else
#ifdef DEVICE_SCOPE
#define RELAXED memory_order_relaxed, memory_scope_device
#define peek(pointer) atomic_load_explicit((volatile GLOBAL atomic_ulong *)(pointer), RELAXED)
#define poke(pointer, x) atomic_store_explicit((volatile GLOBAL atomic_ulong *)(pointer), (u64)(x), RELAXED)
#else
#define peek(pointer) (*(volatile GLOBAL u64 *)(pointer))
#define poke(pointer, value) (*(volatile GLOBAL u64 *)(pointer) = (value))
#endif
#define peek_shared_u32(pointer) (*(volatile SHARED u32 *)(pointer))
#define peek_shared_u64(pointer) (*(volatile SHARED u64 *)(pointer))
#endif
"""


@dataclass(frozen=True)
class Dialect:
    name: str
    warp: int  # how many threads can shuffle values among them
    prelude: str
    doubles: str  # the rest of the prelude, for a kernel that needs f64
    atomic: str  # the definition of one atomic
    atomic_names: tuple[str, ...]  # in the order of ATOMICS

    def atomics(self) -> dict[str, str]:
        """The definition of each, by name."""
        return {
            f"{space}_{operation}_{type}": self.atomic.format(
                name=f"{space}_{operation}_{type}",
                space=space.upper(),
                type=type,
                native=native,
                width="ic" if type == "u32" else "",
                values="expected, value" if operation == "cas" else "value",
                typed=f"({type})(expected), " * (operation == "cas") + f"({type})(value)",
            )
            for space in ("global", "shared")
            for (operation, types), native in zip(ATOMICS.items(), self.atomic_names, strict=True)
            for type in types
        }


CUDA = Dialect(
    name="CUDA",
    warp=32,
    prelude="""\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32;
#ifdef ANY_REGISTERS
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, 1)
#else
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS)
#endif
#define DEVICE static __device__ __forceinline__
#define RARELY(condition) __builtin_expect(condition, 0)
#define RESTRICT __restrict__
#define GLOBAL
#define SHARED
#define SHARED_ARRAY __shared__
#define thread_index() threadIdx.x
#define group_index() blockIdx.x
#define group_count() gridDim.x
#define sync_group() __syncthreads()
#define fence() __threadfence()
#define bits_of_f32(x) __float_as_uint(x)
#define f32_of_bits(x) __uint_as_float(x)
#define clz_u32(x) __clz((i32)(x))
#define clz_u64(x) __clzll((i64)(x))
#define popcount_u32(x) __popc(x)
#define popcount_u64(x) __popcll(x)
#define mul_high_u64(a, b) __umul64hi(a, b)
#define mul_high_i64(a, b) __mul64hi(a, b)
#define shuffle_down(x, lanes) __shfl_down_sync(0xffffffffu, x, lanes)
#define shuffle_up(x, lanes) __shfl_up_sync(0xffffffffu, x, lanes)
#define shuffle_from(x, lane) __shfl_sync(0xffffffffu, x, lane)
#define ballot(condition) __ballot_sync(0xffffffffu, condition)
""",
    doubles="""\
typedef double f64;
#define bits_of_f64(x) ((u64)__double_as_longlong(x))
#define f64_of_bits(x) __longlong_as_double((i64)(x))
""",
    atomic="#define {name}(at, {values}) {native}(({type} *)(at), {typed})",
    atomic_names=("atomicAdd", "atomicOr", "atomicMin", "atomicMax", "atomicExch", "atomicCAS"),
)

OPENCL = Dialect(
    name="OpenCL",
    warp=1,
    prelude="""\
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
typedef float f32;
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
#define DEVICE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(condition, 0)
#define RESTRICT restrict
#define GLOBAL __global
#define SHARED __local
#define SHARED_ARRAY __local
#define thread_index() ((u32)get_local_id(0))
#define group_index() ((u32)get_group_id(0))
#define group_count() ((u32)get_num_groups(0))
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#ifdef DEVICE_SCOPE  // on a GPU, mem_fence reaches only the group
#define fence() atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)
#elif defined(__NV_CL_C_VERSION)
#define fence() asm volatile("membar.gl;" ::: "memory")
#else
#define fence() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#define bits_of_f32(x) as_uint(x)
#define f32_of_bits(x) as_float((u32)(x))
#define clz_u32(x) clz((u32)(x))
#define clz_u64(x) clz((u64)(x))
#define popcount_u32(x) popcount((u32)(x))
#define popcount_u64(x) popcount((u64)(x))
#define mul_high_u64(a, b) mul_hi((u64)(a), (u64)(b))
#define mul_high_i64(a, b) mul_hi((i64)(a), (i64)(b))
""",
    doubles="""\
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define bits_of_f64(x) as_ulong(x)
#define f64_of_bits(x) as_double((u64)(x))
""",
    atomic="#define {name}(at, {values}) atom{width}_{native}((volatile {space} {type} *)(at), {typed})",
    atomic_names=("add", "or", "min", "max", "xchg", "cmpxchg"),
)
