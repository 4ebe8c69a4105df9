"""One exact sum as a Python integer, and the correctly rounded floats that come of it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from fanfold.compiler import ir
from fanfold.partials.formats import Digits

# Sums to be added together, each times 2 ** shift. A missing one is zero.
Terms: TypeAlias = Iterable[tuple[Digits | None, int]]

# The sum for each set of SAW_ flags but the empty one.
SPECIAL_SUMS = tuple(
    {ir.SAW_POSITIVE_INFINITY: math.inf, ir.SAW_NEGATIVE_INFINITY: -math.inf}.get(flags, math.nan)
    for flags in range(8)
)


class Exact(NamedTuple):
    """units * 2 ** exponent, unless there are `specials`."""

    units: int
    exponent: int
    specials: int = 0

    def plus(self, other: Exact) -> Exact:
        exponent = min(self.exponent, other.exponent)
        units = (self.units << self.exponent - exponent) + (other.units << other.exponent - exponent)
        return _new_exact((units, exponent, self.specials | other.specials))

    def as_integer(self) -> int:
        return self.units << self.exponent if self.exponent >= 0 else self.units >> -self.exponent

    def rounded(self, divisor: int = 1) -> float:
        """The float nearest to this number over a positive divisor."""
        units, exponent, specials = self
        if specials:
            return SPECIAL_SUMS[specials]
        try:
            # Python rounds the quotient of two integers correctly, subnormals included.
            return (units << exponent) / divisor if exponent >= 0 else units / (divisor << -exponent)
        except OverflowError:
            return math.inf if units > 0 else -math.inf

    def rounded_root(self, divisor: int) -> float:
        """The float nearest to the square root of this number, finite and not negative, over a divisor."""
        shift = max(112 + divisor.bit_length() - self.units.bit_length(), 0)
        shift += (self.exponent - shift) % 2
        units = self.units << shift
        root = math.isqrt(units // divisor)
        # The root has bits to spare, so setting the last when it is inexact settles every tie rightly.
        return Exact(root | (root * root * divisor != units), (self.exponent - shift) // 2).rounded()


ZERO = Exact(0, 0)
_new_exact = functools.partial(tuple.__new__, Exact)  # twice as quick, which a brief job notices


def read(part: Digits | None, key: int = 0) -> Exact:
    if part is None:
        return ZERO
    units = 0
    for digit in part.digits[::-1, key].tolist():
        units = (units << ir.DIGIT_BITS) + digit
    return _new_exact((units, ir.DIGIT_BITS * part.low, part.specials.item(key)))


def read_terms(terms: Terms, key: int = 0) -> Exact:
    total = ZERO
    for part, shift in terms:
        if part is None or not (len(part.digits) or part.specials.item(key)):
            continue
        units, exponent, specials = read(part, key)
        if units or specials:
            total = total.plus(_new_exact((units, exponent + shift, specials)))
    return total


def moments(count: int, total: Exact, squares: Exact) -> tuple[float, float, float, float]:
    """The mean, variance, standard deviation and standard error of one value or more."""
    if count == 1 or total.specials:
        return total.rounded(count), math.nan, math.nan, math.nan
    spread = Exact(count * squares.units, squares.exponent).plus(Exact(-(total.units**2), 2 * total.exponent))
    pairs = count * (count - 1)
    return (
        total.rounded(count),
        spread.rounded(pairs),
        spread.rounded_root(pairs),
        spread.rounded_root(pairs * count),
    )
