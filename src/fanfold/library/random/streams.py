"""One record's sequence of 32-bit words, read one, two or four at a time."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from fanfold.library.random.blocks import Block, Pair, philox, split, threefry

_ZERO = np.uint32(0)
_RETRY_STREAM = np.uint64(2**63)  # above every trial's index
_TAUS88_KEY = np.uint32(88)  # keeps its seeding apart from the "threefry13" stream of the same seed


class Stream(Protocol):
    def one(self) -> np.uint32: ...

    def two(self) -> Pair: ...

    def four(self) -> Block: ...

    def retry(self) -> Pair:
        """Words to replace a rejected draw."""

    def attempts(self) -> Iterator[Block]:
        """Four words, and then others to replace them for as long as they are rejected."""


class CounterStream:
    """Block b holds `encrypt` of the counter (trial, b). Both halves have 64 bits, so neither wraps.

    A read is aligned to its own length. It never straddles two blocks, so each place that draws has one
    copy of `encrypt`, and the words that it does not need are not carried around a loop.

    Rejected draws are replaced from a stream of their own. `used` therefore never depends on the values
    drawn: records that run side by side in SIMD lanes stay in step, and compute their blocks together.
    """

    def __init__(self, encrypt: Callable[[Block], Block], trial: np.uint64) -> None:
        self.encrypt = encrypt
        self.trial = trial
        self.used = np.uint64(0)  # words
        self.retries = np.uint64(0)
        # The current block. Its first word is always taken at once.
        self.second = _ZERO
        self.third = _ZERO
        self.fourth = _ZERO

    def one(self) -> np.uint32:
        start = self._advance(1)
        offset = np.uint32(start) & 3
        if offset == 0:
            first, self.second, self.third, self.fourth = self._block(self.trial, start >> 2)
            return first
        return self.second if offset == 1 else self.third if offset == 2 else self.fourth

    def two(self) -> Pair:
        start = self._advance(2)
        if np.uint32(start) & 2 == 0:
            first, second, self.third, self.fourth = self._block(self.trial, start >> 2)
            return first, second
        return self.third, self.fourth

    def four(self) -> Block:
        return self._block(self.trial, self._advance(4) >> 2)

    def retry(self) -> Pair:
        first, second, _, _ = self._block(self.trial | _RETRY_STREAM, self.retries)
        self.retries = self.retries + 1
        return first, second

    def attempts(self) -> Iterator[Block]:
        stream, number = self.trial, self._advance(4) >> 2
        while True:
            yield self._block(stream, number)
            stream, number = self.trial | _RETRY_STREAM, self.retries
            self.retries = self.retries + 1

    def _advance(self, count: int) -> np.uint64:
        """Take the next `count` words that start at a multiple of `count`, and return their position."""
        start = (self.used + (count - 1)) & ~np.uint64(count - 1)
        self.used = start + count
        return start

    def _block(self, stream: np.uint64, number: np.uint64) -> Block:
        return self.encrypt(split(stream) + split(number))


class Taus88:
    """L'Ecuyer's combined Tausworthe generator (Math. Comp. 65, 1996), with a period near 2**88."""

    def __init__(self, first: np.uint32, second: np.uint32, third: np.uint32) -> None:
        # The components ignore their lowest 1, 3 and 4 bits, and one whose other bits are zero stays zero.
        self.first = max(first, np.uint32(2))
        self.second = max(second, np.uint32(8))
        self.third = max(third, np.uint32(16))

    def one(self) -> np.uint32:
        self.first = _tausworthe_step(self.first, 31, 13, 12)
        self.second = _tausworthe_step(self.second, 29, 2, 4)
        self.third = _tausworthe_step(self.third, 28, 3, 17)
        return self.first ^ self.second ^ self.third

    def two(self) -> Pair:
        return self.one(), self.one()

    def four(self) -> Block:
        return self.two() + self.two()

    def retry(self) -> Pair:
        return self.two()

    def attempts(self) -> Iterator[Block]:
        while True:
            yield self.four()


def _tausworthe_step(state: np.uint32, degree: int, tap: int, step: int) -> np.uint32:
    """Advance the shift register of x**degree + x**tap + 1 by `step` bits."""
    register = state & ~np.uint32(2 ** (32 - degree) - 1)
    feedback = (state << tap ^ state) >> degree - step
    return register << step ^ feedback


def _threefry20(seed: Pair, trial: np.uint64) -> Stream:
    return CounterStream(lambda counter: threefry(counter, (seed[0], seed[1], _ZERO, _ZERO), 20), trial)


def _threefry13(seed: Pair, trial: np.uint64) -> Stream:
    return CounterStream(lambda counter: threefry(counter, (seed[0], seed[1], _ZERO, _ZERO), 13), trial)


def _philox(seed: Pair, trial: np.uint64) -> Stream:
    return CounterStream(lambda counter: philox(counter, seed), trial)


@np.errstate(over="ignore")
def _taus88(seed: Pair, trial: np.uint64) -> Stream:
    # The recurrence is linear, so neighbouring trials need states that a strong hash has set apart.
    low, high = split(trial)
    first, second, third, _ = threefry((low, high, _ZERO, _ZERO), (seed[0], seed[1], _TAUS88_KEY, _ZERO), 13)
    return Taus88(first, second, third)


STREAMS: dict[str, Callable[[Pair, np.uint64], Stream]] = {
    "threefry": _threefry20,
    "threefry13": _threefry13,
    "philox": _philox,
    "taus88": _taus88,
}
