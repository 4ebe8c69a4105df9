"""`exact`'s results for many keys at once: by native loops if that repays compiling them, or else in NumPy.

The few keys whose rounding this cannot settle (subnormal results, roots that are nearly ties, counts past
one digit) are redone by `exact`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.ir import DIGIT_BITS
from fanfold.partials import crew, exact, quotients, rounding
from fanfold.partials.formats import Digits
from fanfold.partials.merging import merge_digits, trimmed

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

_MASK = (1 << DIGIT_BITS) - 1
_CHUNK = 8192  # keys at a time, so that the many passes over them stay in the cache
_FEW_SUMS = 128  # that take less time one by one than NumPy takes to start
_LEAST_NORMAL = 2.0**-1022


class _Wide(NamedTuple):
    """For each key, the sum of digits[r] * 2 ** (DIGIT_BITS * (low + r))."""

    low: int
    digits: Integers


def integers(part: Digits | None, keys: int) -> Integers:
    """Each key's integer sum. Raises OverflowError if one is past int64."""
    if part is None or not len(part.digits):
        return np.zeros(keys, np.int64)
    if part.low == 0 and not part.digits[1:].any():
        return part.digits[0].copy()  # type: ignore[no-any-return]
    sums = np.empty(keys, np.int64)
    for chunk in _chunks(keys):
        # Zeros at digits 0 and 1 make sure that those rows exist.
        units = _Wide(0, np.zeros((2, chunk.stop - chunk.start), np.int64))
        low, digits = _sum([units, _Wide(part.low, part.digits[:, chunk])])
        digits = digits[-low:]
        sums[chunk] = digits[0] | digits[1] << DIGIT_BITS
        fits = (((digits[2:] ^ sums[chunk] >> 63) & _MASK) == 0).all(axis=0)
        if not fits.all():
            key = chunk.start + int(fits.argmin())
            total = exact.read(part, key).as_integer()
            raise OverflowError(f"the integer sum {total} does not fit in the int64 array of results")
    return sums


def floats(terms: exact.Terms, keys: int) -> Floats:
    """Each key's sum, rounded once. Shifts are multiples of DIGIT_BITS."""
    terms = list(terms)
    parts = _shifted(terms)
    is_in_range = all(map(rounding.is_in_range, parts))
    if is_in_range and keys >= rounding.LEAST_KEYS:
        whole = parts[0] if len(parts) == 1 else merge_digits(parts, keys)
        return _with_specials(rounding.rounded(whole), whole.specials)
    sums, specials = np.zeros(keys), _specials(terms, slice(0, keys))
    seen = specials != 0
    for part in parts:
        if len(part.digits):
            seen |= part.digits.any(axis=0)
    if is_in_range and len(few := seen.nonzero()[0]) <= _FEW_SUMS + keys // 32:
        sums[few] = _few_floats(parts, few)
        return _with_specials(sums, specials)
    chunks, singles = _plan(seen)
    for chunk in chunks:
        rounded = _short_floats(terms, chunk)
        if rounded is None:
            negative, magnitude = _magnitude(_read(terms, chunk))
            rounded, doubtful = _rounded(magnitude)
            rounded = np.where(negative, -rounded, rounded)
            singles += _keys(doubtful, chunk)
        sums[chunk] = _with_specials(rounded, _specials(terms, chunk))
    sums[singles] = [exact.read_terms(terms, key).rounded() for key in singles]
    return sums


def _few_floats(parts: list[Digits], keys: NDArray[np.intp]) -> list[float]:
    """For parts that are in range, half a digit is an exact float. math.fsum adds those and rounds once."""
    columns: list[list[float]] = []
    for part in parts:
        if rows := len(part.digits):
            digits = part.digits.take(keys, axis=1)
            scales = np.array([[2.0 ** (DIGIT_BITS * (part.low + row))] for row in range(rows + 1)])
            columns += ((digits & _MASK) * scales[:-1]).tolist() + (
                (digits >> DIGIT_BITS) * scales[1:]
            ).tolist()
    return list(map(math.fsum, zip(*columns, strict=True))) or [0.0] * len(keys)


def _short_floats(terms: exact.Terms, chunk: slice) -> Floats | None:
    """The usual sums, of up to four digits and far from the ends of the range. None if they are not that."""
    (part, shift), *others = terms
    if part is None or others:
        return None
    low, digits = _trimmed(_Wide(part.low + shift // DIGIT_BITS, part.digits[:, chunk]))
    if not (0 < len(digits) <= 4 and -30 <= low <= 25 and -(2**62) < digits.min() <= digits.max() < 2**62):
        return None
    rows: list[Any] = [*digits, 0, 0, 0]
    first, second, third, fourth = rows[:4]
    second = second + (first >> DIGIT_BITS)
    third = third + (second >> DIGIT_BITS)
    fourth = fourth + (third >> DIGIT_BITS)
    if not -(2**53) < fourth.min() <= fourth.max() < 2**53:
        return None
    # Three exact floats that do not overlap. The first addition's error is found exactly, and joins the last.
    upper = fourth * 2.0**96
    middle = ((third & _MASK) << 16 | second >> 16 & 0xFFFF) * 2.0**48
    lower = ((second & 0xFFFF) << DIGIT_BITS | first & _MASK).astype(np.float64)
    total = upper + middle
    error = (upper - total) + middle
    rest = error + lower
    # If the rest was rounded onto a tie, which has two bits at most, the last addition may go the wrong way.
    if ((rest - error != lower) & (rest.view(np.int64) << 14 == 0)).any():
        return None
    rounded: Floats = (total + rest) * 2.0 ** (DIGIT_BITS * low)
    return rounded


def means(part: Digits | None, counts: Integers) -> Floats:
    """Each key's mean; NaN if its count is zero."""
    if part is None or len(counts) < quotients.LEAST_KEYS:
        return _means(part, counts)
    results = np.empty(len(counts))

    def find(chunk: slice) -> None:
        total, count = trimmed(part.cut(chunk)), counts[chunk]
        if (found := quotients.means(total, count)) is None:
            found = _means(total, count)
        elif (left := np.flatnonzero(np.isnan(found) & (count > 0))).size:
            found[left] = _means(total.cut(left), count[left])
        results[chunk] = _with_specials(found, total.specials)

    crew.each_range(find, len(counts))
    return results


def moments(part: Digits | None, squares: exact.Terms, counts: Integers) -> Floats:
    """`exact.moments` in four rows, with NaN where a key has too few values."""
    if part is None or len(counts) < quotients.LEAST_KEYS:
        return _moments(part, squares, counts)
    terms, results = _shifted(squares), np.empty((4, len(counts)))
    results[0] = means(part, counts)

    def find(chunk: slice) -> None:
        total, count = trimmed(part.cut(chunk)), counts[chunk]
        square = trimmed(merge_digits([trimmed(term.cut(chunk)) for term in terms], len(count)))
        if (found := quotients.deviations(total, square, count)) is None:
            found = _moments(total, [(square, 0)], count)[1:]
        elif (left := np.flatnonzero(np.isnan(found).any(axis=0) & (count > 1))).size:
            found[:, left] = _moments(total.cut(left), [(square.cut(left), 0)], count[left])[1:]
        results[1:, chunk] = np.where(total.specials, math.nan, found) if total.specials.any() else found

    crew.each_range(find, len(counts))
    return results


def _shifted(terms: exact.Terms) -> list[Digits]:
    return [
        Digits(part.low + shift // DIGIT_BITS, part.digits, part.specials) for part, shift in terms if part
    ]


def _means(part: Digits | None, counts: Integers) -> Floats:
    results = np.full(len(counts), math.nan)
    chunks, singles = _plan(counts > 0)
    for chunk in chunks:
        count = counts[chunk]
        negative, magnitude = _magnitude(_read([(part, 0)], chunk))
        rounded, doubtful = _rounded(_divided(magnitude, count))
        mean = _with_specials(np.where(negative, -rounded, rounded), _specials([(part, 0)], chunk))
        results[chunk] = np.where(count > 0, mean, math.nan)
        singles += _keys(doubtful | (count > _MASK), chunk)
    results[singles] = [exact.read(part, key).rounded(counts.item(key)) for key in singles]
    return results


def _moments(part: Digits | None, squares: exact.Terms, counts: Integers) -> Floats:
    squares = list(squares)
    results = np.full((4, len(counts)), math.nan)
    chunks, singles = _plan(counts > 0)
    if chunks:
        results[0] = _means(part, counts)
    for chunk in chunks:
        count = counts[chunk]
        _, total = _magnitude(_read([(part, 0)], chunk))
        scaled = _product(_trimmed(_read(squares, chunk)), _Wide(0, count[None] & _MASK))
        square = _product(total, total)
        spread = _trimmed(_sum([scaled, _Wide(square.low, -square.digits)]))
        defined = (count > 1) & (_specials([(part, 0)], chunk) == 0)
        spread.digits[:, ~defined | (count > _MASK)] = 0
        variance = _divided(spread, count, count - 1)
        rounded, doubts = zip(
            _rounded(variance),
            _rounded_root(variance),
            _rounded_root(_divided(spread, count, count - 1, count)),
            strict=True,
        )
        results[1:, chunk] = np.where(defined, rounded, math.nan)
        singles += _keys(np.any(doubts, axis=0) | (count > _MASK), chunk)
    for key in singles:
        results[:, key] = exact.moments(
            counts.item(key), exact.read(part, key), exact.read_terms(squares, key)
        )
    return results


def _plan(seen: Flags) -> tuple[list[slice], list[int]]:
    """Chunks to finish in NumPy or, if so few keys were seen that it is quicker, keys to finish singly."""
    if np.count_nonzero(seen) <= 32 + len(seen) // 32:
        return [], np.flatnonzero(seen).tolist()
    return list(_chunks(len(seen))), []


def _chunks(keys: int) -> Iterator[slice]:
    return (slice(start, min(start + _CHUNK, keys)) for start in range(0, keys, _CHUNK))


def _keys(flags: Flags, chunk: slice) -> list[int]:
    return (np.flatnonzero(flags) + chunk.start).tolist()  # type: ignore[no-any-return]


def _specials(terms: exact.Terms, chunk: slice) -> NDArray[np.uint8]:
    specials = np.zeros(chunk.stop - chunk.start, np.uint8)
    for part, _ in terms:
        if part is not None:
            specials |= part.specials[chunk]
    return specials


def _with_specials(sums: Floats, specials: NDArray[np.uint8]) -> Floats:
    return (
        np.where(specials, np.take(exact.SPECIAL_SUMS, specials), sums)
        if np.count_nonzero(specials)
        else sums
    )


def _read(terms: exact.Terms, chunk: slice) -> _Wide:
    numbers = [
        _trimmed(_Wide(part.low + shift // DIGIT_BITS, part.digits[:, chunk]))
        for part, shift in terms
        if part is not None and part.digits[:, chunk].any()
    ]
    return _sum(numbers or [_Wide(0, np.zeros((1, chunk.stop - chunk.start), np.int64))])


def _trimmed(number: _Wide) -> _Wide:
    """Without the rows at either end that are zero for every key, but for one."""
    used = np.flatnonzero(number.digits.any(axis=1)).tolist() or [0]
    return _Wide(number.low + used[0], number.digits[used[0] : used[-1] + 1])


def _sum(numbers: list[_Wide]) -> _Wide:
    """The sum, carried."""
    low = min(number.low for number in numbers)
    high = max(number.low + len(number.digits) for number in numbers)
    digits = np.zeros((high - low + 2, numbers[0].digits.shape[1]), np.int64)
    for number in numbers:
        start, stop = number.low - low, number.low - low + len(number.digits)
        digits[start:stop] += number.digits & _MASK
        digits[start + 1 : stop + 1] += number.digits >> DIGIT_BITS
    return _Wide(low, _carry(digits))


def _carry(digits: Integers) -> Integers:
    """In place, brings every digit into [0, 2 ** DIGIT_BITS) but the last, which keeps the sign."""
    for row in range(len(digits) - 1):
        digits[row + 1] += digits[row] >> DIGIT_BITS
        digits[row] &= _MASK
    return digits


def _magnitude(carried: _Wide) -> tuple[Flags, _Wide]:
    negative = carried.digits[-1] < 0
    if negative.any():
        carried = _Wide(carried.low, _carry(carried.digits * np.where(negative, -1, 1)))
    return negative, _trimmed(carried)


def _product(a: _Wide, b: _Wide) -> _Wide:
    """The product of two magnitudes, not yet carried."""
    digits = np.zeros((len(a.digits) + len(b.digits), a.digits.shape[1]), np.uint64)
    for row, digit in enumerate(b.digits.view(np.uint64)):
        products = a.digits.view(np.uint64) * digit
        digits[row : row + len(products)] += products & _MASK
        digits[row + 1 : row + 1 + len(products)] += products >> DIGIT_BITS
    return _Wide(a.low + b.low, digits.view(np.int64))


def _divided(magnitude: _Wide, *divisors: Integers) -> _Wide:
    """A quotient of three digits or more, whose last bit is set if it is inexact."""
    extra = 2 + len(divisors)
    keys = magnitude.digits.shape[1]
    digits = np.concatenate([np.zeros((extra, keys), np.int64), magnitude.digits]).view(np.uint64)
    inexact = np.zeros(keys, bool)
    for signed in divisors:
        divisor = signed.clip(1, _MASK).view(np.uint64)
        remainder = np.zeros(keys, np.uint64)
        for row in reversed(range(len(digits))):
            digits[row], remainder = np.divmod(remainder << DIGIT_BITS | digits[row], divisor)
        inexact |= remainder != 0
    digits[0] |= inexact
    return _Wide(magnitude.low - extra, digits.view(np.int64))


def _leading(magnitude: _Wide) -> tuple[Floats, Floats, NDArray[np.int32]]:
    """The top three digits as (upper + lower) * 2 ** exponent, with the last bit set if more follow."""
    rows, keys = magnitude.digits.shape
    digits = np.concatenate([np.zeros((2, keys), np.int64), magnitude.digits])
    used = (magnitude.digits != 0).view(np.uint8)
    top = (used * np.arange(rows, dtype=np.uint8)[:, None]).max(axis=0)
    place = top.astype(np.intp) * keys + np.arange(keys)
    third, second, first = (digits[row:].take(place) for row in range(3))
    third |= used.sum(axis=0, dtype=np.uint8) > (first != 0).view(np.uint8) + (second != 0) + (third != 0)
    # Each half has 48 bits, so both are exact and adding them rounds once.
    upper = (first << 16 | second >> 16) * 2.0**48
    lower = ((second & 0xFFFF) << DIGIT_BITS | third).astype(np.float64)
    return upper, lower, (top.astype(np.int32) + (magnitude.low - 2)) * DIGIT_BITS


def _scaled(fraction: Floats, exponent: NDArray[np.int32]) -> tuple[Floats, Flags]:
    """fraction * 2 ** exponent, and where that may have rounded a second time."""
    with np.errstate(over="ignore", under="ignore"):
        scaled = np.ldexp(fraction, exponent)
    return scaled, (scaled <= _LEAST_NORMAL) & (fraction != 0)


def _rounded(magnitude: _Wide) -> tuple[Floats, Flags]:
    upper, lower, exponent = _leading(magnitude)
    return _scaled(upper + lower, exponent)


def _rounded_root(magnitude: _Wide) -> tuple[Floats, Flags]:
    upper, lower, exponent = _leading(magnitude)
    root = np.sqrt(upper + lower)
    # One Newton step, on a residual made exact by splitting the root into halves of 26 bits.
    spread = root * (2.0**27 + 1)
    high = spread - (spread - root)
    low = root - high
    residual = (upper - high * high) + lower - 2 * high * low - low * low
    step = residual / np.maximum(2 * root, 1)
    slack = root * 2.0**-63
    rounded, doubtful = _scaled(root + step, exponent // 2)
    return rounded, doubtful | (root + (step - slack) != root + (step + slack))
