"""Comparisons of floats, rounding to whole numbers, and conversions to and from integers."""

from __future__ import annotations

from fanfold.devices.fpga.operators.known import Known, bits_of
from fanfold.devices.fpga.operators.reals import Real, sign_of, size_of, unpacked
from fanfold.devices.fpga.operators.shifters import shifted
from fanfold.devices.fpga.operators.wires import (
    FALSE,
    Wire,
    add_with_carry,
    cat,
    constant,
    mux,
    negated_if,
    ones,
)


def compared(opcode: str, a: Wire, a_known: Known, b: Wire, b_known: Known) -> Wire:
    x, y = unpacked(a, a_known), unpacked(b, b_known)
    a_size, b_size = size_of(a, a_known), size_of(b, b_known)
    is_ordered, are_zeros, signs_differ = ~(x.nan | y.nan), x.zero & y.zero, x.sign ^ y.sign
    is_equal = are_zeros | a_size.equals(b_size) & ~signs_differ
    # Right unless they are equal.
    is_less = mux(signs_differ, x.sign, x.sign ^ (a_size < b_size))
    match opcode:
        case "lt":
            return is_ordered & is_less & ~is_equal
        case "le":
            return is_ordered & (is_less | is_equal)
    return is_ordered & is_equal ^ (opcode == "ne")


def whole(opcode: str, a: Wire, known: Known) -> Wire:
    """Adds to the bits below the point, and then clears them. A carry into the exponent does no harm."""
    format = known.format
    sign, size = sign_of(a, known), size_of(a, known)
    field, one = size >> format.fraction_bits, bits_of(1.0, known.type)
    mask, _ = shifted(constant(ones(format.fraction_bits)), (format.bias - field).within(-format.bias - 1, 0))
    if opcode == "rint":
        is_odd = (size & mask << 1 & (mask ^ ones(format.precision))).any()
        raised, reaches_one = add_with_carry(size, mask >> 1, is_odd), size > bits_of(0.5, known.type)
    else:
        is_away = {"floor": sign, "ceil": ~sign, "trunc": FALSE}[opcode]
        raised, reaches_one = size + mux(is_away, mask, 0), is_away & size.any()
    cleared = raised.bits(0, format.bits - 1) & (mask ^ ones(format.bits - 1))
    return cat(mux(field < format.bias, mux(reaches_one, one, 0), cleared), format.bits - 1, sign)


def from_integer(a: Wire) -> Real:
    size = negated_if(a < 0, a).within(0, max(-a.low, a.high))
    return Real(a < 0, size, constant(0), max(a.low, -a.high, 1))


def to_integer(a: Real, bits: int) -> Wire:
    """Truncated. Right only if the result's size fits in `bits`."""
    exponent = a.exponent.within(a.exponent.low, bits - a.least.bit_length())
    size, _ = shifted(a.digits, exponent)
    return negated_if(a.sign, size.bits(0, bits))
