"""Division and square roots, a bit at a time: a subtractor for each bit, and no multipliers."""

from __future__ import annotations

from fanfold.devices.fpga.operators.circuit import cheapest
from fanfold.devices.fpga.operators.products import multiplied
from fanfold.devices.fpga.operators.reals import Real, without_subnormals
from fanfold.devices.fpga.operators.wires import FALSE, Wire, cat, constant, inverted_if, mux, negated_if


def _long_division(dividend: Wire, divisor: Wire, steps: int) -> tuple[Wire, Wire]:
    """The quotient, which must fit in `steps` bits, and the remainder."""
    quotient, remainder = FALSE, dividend >> steps
    for step in reversed(range(steps)):
        remainder = cat(dividend.bit(step), 1, remainder.within(0, divisor.high - 1))
        difference = remainder - divisor
        fits = difference >= 0
        remainder = mux(fits, difference.within(0, divisor.high - 1), remainder.within(0, divisor.high - 1))
        quotient = cat(fits, 1, quotient)
    return quotient, remainder


def _by_reciprocal(dividend: Wire, divisor: int) -> tuple[Wire, Wire]:
    """The reciprocal is rounded up, and has just enough bits that its error never reaches a whole number."""
    shift = 0
    while (-(1 << shift) % divisor) * dividend.high >> shift:
        shift += 1
    quotient = multiplied(dividend, constant(-(-(1 << shift) // divisor))) >> shift
    bits = (divisor - 1).bit_length()
    remainder = dividend.bits(0, bits) - multiplied(quotient, constant(divisor), bits).bits(0, bits)
    return quotient, remainder.bits(0, bits).within(0, divisor - 1)


def floor_divided(a: Wire, b: Wire, *, remainder: bool) -> Wire:
    """Python's a // b, or a % b."""
    if b.is_constant and b.low > 0 and b.low.bit_count() == 1:
        return a.bits(0, b.width - 1) if remainder else a >> b.width - 1
    flips = b < 0
    a, b = negated_if(flips, a), negated_if(flips, b).within(1, max(-b.low, b.high, 1))
    # For a negative a, a // b is ~(~a // b).
    is_negative = a < 0
    size = inverted_if(is_negative, a).within(0, max(~a.low, a.high))
    ways = [_long_division(size, b, (size.high // b.low).bit_length())]
    if b.is_constant:
        ways.append(_by_reciprocal(size, b.low))
    if not remainder:
        return inverted_if(is_negative, cheapest(*(way[0] for way in ways)))
    rest = cheapest(*(way[1] for way in ways))
    return negated_if(flips, mux(is_negative, b + (rest ^ -1), rest).within(0, b.high - 1))


def quotient(a: Real, b: Real, precision: int) -> Real:
    a, b = without_subnormals(a), without_subnormals(b)
    # Scaled so that the quotient has a bit to round by, even when a's digits are less than b's.
    scale = precision + 1 + b.least.bit_length() - a.least.bit_length()
    divisor = b.digits.within(b.least, b.digits.high)
    digits, remainder = _long_division(a.digits << scale, divisor, precision + 2)
    return Real(
        a.sign ^ b.sign,
        mux(b.infinite, 0, cat(remainder.any(), 1, digits)),
        a.exponent - b.exponent - (scale + 1),
        1 << precision + 1,
        infinite=a.infinite | b.zero,
        nan=a.nan | b.nan | a.zero & b.zero | a.infinite & b.infinite,
    )


def square_root(a: Real, precision: int) -> Real:
    a = without_subnormals(a)
    steps = precision + 1
    scale = 2 * steps - 1 - a.least.bit_length()
    exponent = a.exponent - scale
    square = mux(exponent.bit(0), a.digits << 1, a.digits) << scale
    root = remainder = FALSE
    for step in reversed(range(steps)):
        most = 2 * (2 * root.high + 1)
        remainder = cat(square.bits(2 * step, 2 * step + 2), 2, remainder)
        difference = remainder - cat(1, 2, root)
        fits = difference >= 0
        remainder = mux(fits, difference.within(0, most), remainder.within(0, most))
        root = cat(fits, 1, root)
    # A root is never halfway between two floats, so the remainder cannot change how it rounds.
    return Real(
        a.sign,
        cat(root.bit(0), 1, root),
        (exponent >> 1) - 1,
        1 << steps,
        infinite=a.infinite,
        nan=a.nan | a.sign & ~a.zero,
    )
