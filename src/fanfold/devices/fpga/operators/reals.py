"""Floats taken apart into exact numbers, and exact numbers rounded back into floats."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from fanfold.devices.fpga.operators.known import Known, binade
from fanfold.devices.fpga.operators.shifters import normalised
from fanfold.devices.fpga.operators.wires import FALSE, Wire, at_least, cat, constant, mux, ones


@dataclass(frozen=True)
class Real:
    """digits * 2**exponent, with a sign. The exponent of zero, and both for an infinity or NaN, are garbage.

    If a result is inexact, its digits go at least two bits past its precision and the last is set.
    """

    sign: Wire
    digits: Wire
    exponent: Wire
    least: int  # the least digits other than zero, subnormals apart
    subnormal: bool = False  # whether it may have fewer, with the format's lowest exponent
    zero: Wire = FALSE
    infinite: Wire = FALSE  # may be set for NaN too
    nan: Wire = FALSE


def sign_of(bits: Wire, known: Known) -> Wire:
    return bits.bit(known.format.bits - 1) if known.sign is None else constant(known.sign)


def size_of(bits: Wire, known: Known) -> Wire:
    """All but the sign. Sizes are in the order of these bits."""
    return bits.bits(0, known.format.bits - 1)


def unpacked(bits: Wire, known: Known) -> Real:
    format = known.format
    fraction = bits.bits(0, format.fraction_bits)
    field = bits.bits(format.fraction_bits, format.bits - 1)
    is_special = field.equals(format.special_field) if known.nan or known.may_be_infinite else FALSE
    is_lowest = field.equals(0) if known.may_be_zero or known.may_be_subnormal else FALSE
    if known.may_be_subnormal:
        field = cat(field.bit(0) | is_lowest, 1, field >> 1)
    lowest, highest = (max(binade(size) + format.bias, 1) for size in (known.smallest, known.largest))
    exponent = field.within(lowest, highest) + (format.least_grain - 1)
    digits = cat(fraction, format.fraction_bits, ~is_lowest)
    # Low bits that are clear even in the largest value need no hardware.
    clear = min(max(known.finest - (highest + format.least_grain - 1), 0), format.fraction_bits)
    return Real(
        sign_of(bits, known),
        digits >> clear,
        exponent + clear,
        digits.low >> clear if digits.is_constant and digits.low else 1 << format.fraction_bits - clear,
        known.may_be_subnormal and not digits.is_constant,
        (is_lowest & fraction.equals(0) if known.may_be_subnormal else is_lowest) & known.may_be_zero,
        is_special,
        is_special & fraction.any() & known.nan,
    )


def without_subnormals(real: Real) -> Real:
    """With the top bit of the digits set, unless it is zero."""
    if not real.subnormal:
        return real
    width = real.least.bit_length()
    digits, _, count = normalised(real.digits, width, width, width - 1)
    return replace(real, digits=digits, exponent=real.exponent - count, subnormal=False)


def least_exact_binade(known: Known) -> int:
    """Before it is rounded, a result may be just below the smallest."""
    return binade(known.smallest) - (math.frexp(known.smallest)[0] == 0.5)


def packed(real: Real, known: Known) -> Wire:
    """The nearest float, which is known to be as `known` says."""
    format = known.format
    exponent, keep = real.exponent, format.precision + 1
    width = real.digits.width
    if not known.may_be_infinite and known.largest:
        width = max(min(width, binade(known.largest) + 1 - exponent.low), 1)
    digits = real.digits.within(0, ones(width))
    least_width = 1 if real.subnormal else real.least.bit_length()
    underflows = least_exact_binade(known) < 1 - format.bias and (
        exponent.low + least_width - 1 < 1 - format.bias
    )
    if not underflows:
        least_width = max(least_width, least_exact_binade(known) + 1 - exponent.high)

    # The exponent field if the top bit is set. Zeros go on top to make room for shifting right.
    field = exponent + (width - 1 + format.bias)
    limit = None
    if underflows:
        room = min(max(1 - field.low, 0), keep)
        width, limit = width + room, at_least(field + (room - 1), 0)
        field = limit + 1
    top, inexact, count = normalised(digits, width, keep, max(width - least_width, 0), limit)
    is_normal = top.bit(keep - 1) if underflows or known.may_be_zero else constant(1)
    field -= count
    overflows = is_normal & (field >= format.special_field) & known.may_be_infinite
    field = mux(is_normal, field.within(1, format.special_field - 1), 0)

    # A carry out of the fraction goes into the exponent, and from there to infinity, as it should.
    size = cat(top.bits(1, format.precision), format.fraction_bits, field)
    size += top.bit(0) & (inexact | top.bit(1))
    nan = real.nan & known.nan
    is_special = overflows | real.infinite & known.may_be_infinite | nan
    special = cat(nan << format.fraction_bits - 1, format.fraction_bits, format.special_field)
    sign = real.sign if known.sign is None else constant(known.sign)
    return cat(mux(is_special, special, size.bits(0, format.bits - 1)), format.bits - 1, sign)
