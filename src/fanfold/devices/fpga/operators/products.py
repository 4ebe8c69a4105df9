"""Integer products, tiled over the chip's 18 x 18 multipliers. Slivers of a tile are done in logic."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from fanfold.devices.fpga.operators.circuit import cheapest
from fanfold.devices.fpga.operators.wires import FALSE, Wire, cat, digit_times, mux, ones, tile

_TILE = 18
_SLIVER = 8
# A tile that takes no more logic than this is not worth a multiplier.
_FEW_LUTS = 75
# A wire times 2 ** shift.
Term: TypeAlias = tuple[Wire, int]


def multiplied(a: Wire, b: Wire, bits: int | None = None, *, thrifty: bool = False) -> Wire:
    """a * b, or a number with the same low `bits`. If `thrifty`, a longer sliver is done in logic."""
    if a.is_constant:
        a, b = b, a
    if b.is_constant and b.low and (zeros := (b.low & -b.low).bit_length() - 1):
        return multiplied(a, b >> zeros, bits and max(bits - zeros, 1)) << zeros
    # A multiplier takes 18 bits with a sign or 18 without, but the two do not mix.
    limb = _TILE - (min(a.low, b.low) < 0)
    pairs = _pairs(a, b, limb)
    top, top_shift = pairs[-1][1]
    if thrifty and top.width <= _SLIVER and a is not b and not b.is_constant:
        terms = [(summed(_rows(a, top)), top_shift)]
        pairs = [pair for pair in pairs if pair[1][1] != top_shift]
    else:
        terms = []
    for (x, x_shift), (y, y_shift) in pairs:
        shift = x_shift + y_shift + (a is b and x_shift != y_shift)
        if bits is not None and max(x.width, y.width) > bits - shift:
            x, y = x.bits(0, bits - shift), y.bits(0, bits - shift)
        rows = _rows(x, y)
        luts = (len(rows) - 1) * x.width if y.is_constant else x.width * y.width * 3 // 2
        terms.append((summed(rows) if luts <= _FEW_LUTS else tile(x, y), shift))
    product = summed(terms)
    if bits is not None:
        return product
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    ways = [product, summed(_rows(a, b))] if b.is_constant else [product]
    return cheapest(*ways).within(min(corners), max(corners))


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
    """Long multiplication: a row for each signed digit of a constant, or every two bits of the narrower."""
    if x.is_constant or (x.width < y.width and not y.is_constant):
        x, y = y, x
    if y.is_constant:
        multiples = {1: x, -1: -x}
        return [(multiples[digit], shift) for digit, shift in _signed_digits(y.low)]
    # With digits from -1 to 2, each bit of a row is one look-up table. Adding 1 to each makes them 0 to 3.
    count = y.width // 2 if y.width > 3 else 0
    codes = y + ones(2 * count) // 3
    rows, carries = [], FALSE
    for shift in range(0, 2 * count, 2):
        code = codes.bits(shift, shift + 2)
        rows.append((digit_times(code, x), shift))
        carries = cat(carries, shift, code.equals(0))
    rest = codes >> 2 * count
    signs = [rest.low < 0 and place == rest.width - 1 for place in range(rest.width)]
    first, *others = [
        mux(rest.bit(place), -x if is_sign else x, 0) for place, is_sign in enumerate(signs)
    ] or [FALSE]
    rows.append((cat(carries, 2 * count, first), 0))
    return rows + [(row, shift) for shift, row in enumerate(others, 2 * count + 1)]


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
