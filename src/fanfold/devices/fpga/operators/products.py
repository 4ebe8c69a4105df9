"""Integer products, tiled over the chip's 18 x 18 multipliers. Slivers of a tile are done in logic."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from fanfold.devices.fpga.operators.circuit import cheapest
from fanfold.devices.fpga.operators.wires import FALSE, Wire, cat, mux, tile

_TILE = 18
# A wire times 2 ** shift.
Term: TypeAlias = tuple[Wire, int]


def multiplied(a: Wire, b: Wire, bits: int | None = None, *, thrifty: bool = False) -> Wire:
    """a * b, or a number with the same low `bits`. If `thrifty`, wider slivers are done in logic."""
    if a.is_constant:
        a, b = b, a
    if b.is_constant and b.low and (zeros := (b.low & -b.low).bit_length() - 1):
        return multiplied(a, b >> zeros, bits and max(bits - zeros, 1), thrifty=thrifty) << zeros
    # A multiplier takes 18 bits with a sign or 18 without, but the two do not mix.
    limb = _TILE - (min(a.low, b.low) < 0)
    terms: list[Term] = []
    spared = 0
    for (x, x_shift), (y, y_shift) in _pairs(a, b, limb):
        shift = x_shift + y_shift + (a is b and x_shift != y_shift)
        if bits is not None and shift >= bits:
            continue
        if bits is not None and max(x.width, y.width) > bits - shift:
            x, y = x.bits(0, bits - shift), y.bits(0, bits - shift)
        rows = _rows(x, y)
        size = (len(rows) - 1) * max(x.width, y.width) * (1 if y.is_constant else 2)
        is_spared = thrifty and not spared and 100 < size <= 200
        spared += is_spared
        parts = rows if size <= 100 or is_spared else [(tile(x, y), 0)]
        terms.append((summed(parts), shift))
    product = summed(terms)
    if bits is not None:
        return product
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    product = product.within(min(corners), max(corners))
    return cheapest(product, summed(_rows(a, b))) if b.is_constant else product


def _limbs(wire: Wire, limb: int) -> Iterator[Term]:
    """Only the last has a sign."""
    shift = 0
    while wire.width - shift > limb + (wire.low < 0):
        yield wire.bits(shift, shift + limb), shift
        shift += limb
    yield wire >> shift, shift


def _pairs(a: Wire, b: Wire, limb: int) -> list[tuple[Term, Term]]:
    """A square needs each cross product only once."""
    return [(x, y) for x in _limbs(a, limb) for y in _limbs(b, limb) if a is not b or x[1] <= y[1]]


def _rows(x: Wire, y: Wire) -> list[Term]:
    """Long multiplication: a row for each bit of the narrower, or each signed digit of a constant."""
    if y.is_constant:
        return [(x if digit > 0 else -x, shift) for digit, shift in _signed_digits(y.low)]
    if x.width < y.width:
        x, y = y, x
    signs = [y.low < 0 and shift == y.width - 1 for shift in range(y.width)]
    return [(mux(y.bit(shift), -x if is_sign else x, 0), shift) for shift, is_sign in enumerate(signs)]


def _signed_digits(number: int) -> Iterator[tuple[int, int]]:
    """The fewest powers of two, added or subtracted, that make a number."""
    shift = 0
    while number:
        if number & 1:
            digit = 1 if number == 3 else 2 - (number & 3)
            number -= digit
            yield digit, shift
        number, shift = number >> 1, shift + 1


def summed(terms: list[Term]) -> Wire:
    """A tree of adders, each as short as the overlap of its terms allows."""
    terms = sorted(terms, key=lambda term: term[1]) or [(FALSE, 0)]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [_added(*pair) for pair in pairs] + terms[len(terms) & ~1 :]
    return terms[0][0] << terms[0][1]


def _added(lower: Term, upper: Term) -> Term:
    (x, shift), gap = lower, upper[1] - lower[1]
    total = cat(x.bits(0, gap), gap, (x >> gap) + upper[0])
    return total.within(x.low + (upper[0].low << gap), x.high + (upper[0].high << gap)), shift
