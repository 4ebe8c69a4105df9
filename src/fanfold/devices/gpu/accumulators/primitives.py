"""What the accumulators add to the dialects' language. In OpenCL a warp is one thread."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.types import Type
from fanfold.devices.gpu.codegen.sinks import Site

_WARPS = """
#define WARP 32
#define lane_index() (thread_index() % WARP)
#define RARE static __device__ __noinline__
#define shuffle_xor(x, lanes) __shfl_xor_sync(0xffffffffu, x, lanes)
#define shuffle_among(lanes, x, lane) __shfl_sync(lanes, x, lane)
#define lanes_with(value) __match_any_sync(__activemask(), value)
#define lowest_lane(lanes) (__ffs(lanes) - 1)

// The counter's next number. The threads that arrive together share one atomic.
DEVICE u64 take_number(GLOBAL u64 *counter) {
    const u32 peers = lanes_with((u64)counter), lane = lane_index(), leader = lowest_lane(peers);
    u64 first = 0;
    if (lane == leader) first = global_add_u64(counter, popcount_u32(peers));
    return shuffle_among(peers, first, leader) + popcount_u32(peers & ((1u << lane) - 1));
}
"""

_SINGLE_THREADS = """
#define WARP 1
// Not static, or the address of shared memory would be folded into it, where PoCL fails to relocate it.
#define RARE __attribute__((noinline))
#define ballot(condition) (condition)
#define take_number(counter) global_add_u64(counter, 1)
"""


def define_primitives(site: Site) -> None:
    site.code.define(_WARPS if site.hardware.dialect.warp > 1 else _SINGLE_THREADS)


def to_word(value: str, type: Type) -> str:
    """A value's bits as a u64, with zeros above them."""
    if type.is_float:
        return f"(u64)bits_of_{type}({value})"
    return f"(u64)(u{type.bits})({value})" if type.is_signed and type.bits < 64 else f"(u64)({value})"


def from_word(word: str, type: Type) -> str:
    return f"{type}_of_bits((u{type.bits})({word}))" if type.is_float else f"({type})({word})"


def column_of(words: NDArray[np.uint64], type: Type) -> NDArray[Any]:
    """Undoes `to_word` on the host. Bits above the type's are ignored."""
    return words.astype(f"u{type.bits // 8}").view(type.dtype)
