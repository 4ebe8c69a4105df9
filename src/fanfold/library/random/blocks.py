"""The counter-based generators of Salmon et al. (SC 2011): keyed bijections of four 32-bit words."""

from typing import TypeAlias

import numpy as np

Pair: TypeAlias = tuple[np.uint32, np.uint32]
Block: TypeAlias = tuple[np.uint32, np.uint32, np.uint32, np.uint32]

_THREEFRY_ROTATIONS = ((10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20))
_THREEFRY_PARITY = np.uint32(0x1BD11BDA)

_PHILOX_MULTIPLIERS = (np.uint32(0xD2511F53), np.uint32(0xCD9E8D57))
_PHILOX_KEY_STEPS = (np.uint32(0x9E3779B9), np.uint32(0xBB67AE85))


def split(bits: np.uint64) -> Pair:
    """The low word, then the high one."""
    return np.uint32(bits), np.uint32(bits >> 32)


def join(low: np.uint32, high: np.uint32) -> np.uint64:
    return np.uint64(low) | np.uint64(high) << 32


def multiply(left: np.uint32, right: np.uint32) -> Pair:
    """The low and the high word of the full product."""
    # Two products with one use each stay in 32-bit SIMD lanes. Splitting one needs lanes twice as wide.
    return left * right, np.uint32(np.uint64(left) * np.uint64(right) >> 32)


def threefry(counter: Block, key: Block, rounds: int) -> Block:
    """Threefry4x32."""
    k0, k1, k2, k3 = key
    schedule = (k0, k1, k2, k3, k0 ^ k1 ^ k2 ^ k3 ^ _THREEFRY_PARITY)
    x0, x1, x2, x3 = _add_key(counter, schedule, 0)
    for done in range(rounds):
        first, second = _THREEFRY_ROTATIONS[done % 8]
        if done % 2 == 0:
            x0, x1 = _mix(x0, x1, first)
            x2, x3 = _mix(x2, x3, second)
        else:
            x0, x3 = _mix(x0, x3, first)
            x2, x1 = _mix(x2, x1, second)
        if done % 4 == 3:
            x0, x1, x2, x3 = _add_key((x0, x1, x2, x3), schedule, done // 4 + 1)
    return x0, x1, x2, x3


def _mix(left: np.uint32, right: np.uint32, rotation: int) -> Pair:
    total = left + right
    return total, (right << rotation | right >> 32 - rotation) ^ total


def _add_key(words: Block, schedule: tuple[np.uint32, ...], step: int) -> Block:
    return (
        words[0] + schedule[step % 5],
        words[1] + schedule[(step + 1) % 5],
        words[2] + schedule[(step + 2) % 5],
        words[3] + (schedule[(step + 3) % 5] + step),
    )


def philox(counter: Block, key: Pair) -> Block:
    """Philox4x32-10."""
    x0, x1, x2, x3 = counter
    k0, k1 = key
    for _ in range(10):
        low0, high0 = multiply(x0, _PHILOX_MULTIPLIERS[0])
        low2, high2 = multiply(x2, _PHILOX_MULTIPLIERS[1])
        x0, x1, x2, x3 = high2 ^ (x1 ^ k0), low2, high0 ^ (x3 ^ k1), low0
        k0 = k0 + _PHILOX_KEY_STEPS[0]
        k1 = k1 + _PHILOX_KEY_STEPS[1]
    return x0, x1, x2, x3
