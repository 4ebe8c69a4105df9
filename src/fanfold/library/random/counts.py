"""Poisson and binomial draws. Each takes one block of the trial's own stream, whatever its parameters.

A small mean is served by inversion, and a large one by Hörmann's transformed rejection (J. Statist. Comput.
Simul. 46, 1993), without its squeezes: in a gang of SIMD lanes, some lane nearly always misses them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import truncate
from fanfold.library.math import exp, log1p
from fanfold.library.math.restricted import log_normal
from fanfold.library.random.blocks import Block
from fanfold.library.random.floats import positive64, unit64
from fanfold.library.random.streams import Stream

# A step of the search is a few instructions, and a gang needs about three attempts at rejection.
LARGE_MEAN = 40
_SEARCH_STEPS = 128  # below LARGE_MEAN, the chance of more is under 1e-27
_LARGEST_MEAN = 9.223372006484771e18  # NumPy's: ten standard deviations below 2**63
_REJECTED = np.int64(-1)


def poisson(stream: Stream, lam: Any) -> Any:
    mean = np.float64(lam)
    if not mean >= 0:
        raise ValueError("lam < 0 or lam is NaN")
    if mean > _LARGEST_MEAN:
        raise ValueError("lam value too large")

    def attempt(words: Block) -> Any:
        if mean < LARGE_MEAN:
            return _search(words, exp(-mean), lambda _: mean)
        return _transformed(words, mean, np.float64(0), None)

    return _first_accepted(stream, attempt)


def binomial(stream: Stream, n: Any, p: Any) -> Any:
    trials, chance = np.int64(int(n)), np.float64(p)
    if not (chance >= 0) & (chance <= 1):
        raise ValueError("p < 0, p > 1 or p is NaN")
    if trials < 0:
        raise ValueError("n < 0")
    lesser, total = min(chance, 1 - chance), np.float64(trials)
    mean = total * lesser

    def attempt(words: Block) -> Any:
        if mean < LARGE_MEAN:
            odds = lesser / (1 - lesser)
            return _search(words, exp(total * log1p(-lesser)), lambda k: (total - k) * odds)
        return _transformed(words, mean, lesser, total)

    count = _first_accepted(stream, attempt)
    return trials - count if chance > 0.5 else count


def _first_accepted(stream: Stream, attempt: Callable[[Block], Any]) -> Any:
    for words in stream.attempts():
        count = attempt(words)
        if count != _REJECTED:
            return count


def _search(words: Block, mass: Any, growth: Callable[[int], Any]) -> Any:
    """Inversion. `mass` is the chance of 0, and growth(k) / (k + 1) that of k + 1 over that of k."""
    point, below = unit64(words[0], words[1]), mass
    for count in range(_SEARCH_STEPS):
        if point < below:
            return np.int64(count)
        mass = mass * (growth(count) * (1 / np.float64(count + 1)))
        below = below + mass
    return _REJECTED  # rounding left the total short of 1


def hat(mean: Any, chance: Any) -> tuple[Any, Any, Any]:
    """Hörmann's a and b, and a bound on probability times slope. A Poisson count has a chance of 0."""
    b = 1.15 + 2.53 * np.sqrt(mean * (1 - chance))
    return -0.0873 + 0.0248 * b + 0.01 * chance, b, 1.129 + 2.035 / b


def _transformed(words: Block, mean: Any, chance: Any, total: Any) -> Any:
    """One attempt, for successes out of `total`, or for a Poisson count if that is None."""
    a, b, bound = hat(mean, chance)
    centred = unit64(words[0], words[1]) - 0.5
    steepness = 1 / (0.5 - abs(centred))
    # The count is kept as an offset from the mean's whole part, as a float cannot hold every large one.
    whole = np.floor(mean)
    offset = np.floor((2 * a * steepness + b) * centred + (mean - whole + 0.5))
    height = positive64(words[2], words[3]) * bound / (a * steepness * steepness + b)

    # The probability is exp(-rarity) / sqrt(2 pi spread), as in Loader's saddle-point form (2000).
    count, excess = whole + offset, offset - (mean - whole)
    is_possible, spread, rarity = count >= 1, count, _rarity(count, mean, excess)
    if total is not None:
        failures = total - count
        is_possible, spread = is_possible & (failures >= 1), count * (failures / total)
        rarity += _rarity(failures, total - mean, -excess) - _stirling_error(total)
    if is_possible & (log_normal(2 * np.pi * spread * height * height) <= -2 * rarity):
        return truncate(whole, np.int64) + truncate(offset, np.int64)
    return _REJECTED


def _rarity(count: Any, mean: Any, excess: Any) -> Any:
    """Its terms are of the size of `excess`. Those of log(count!) would cancel and leave no digits."""
    return count * log1p(excess / mean) - excess + _stirling_error(count)


def _stirling_error(count: Any) -> Any:
    """Good to 1e-16 once it is weighted by the count's probability, from LARGE_MEAN on."""
    inverse = 1 / count
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
