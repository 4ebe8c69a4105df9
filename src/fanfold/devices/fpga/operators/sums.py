"""Float addition, multiplication and fused multiply-add."""

from __future__ import annotations

from dataclasses import replace

from fanfold.devices.fpga.operators.circuit import cheapest
from fanfold.devices.fpga.operators.known import Known
from fanfold.devices.fpga.operators.products import multiplied
from fanfold.devices.fpga.operators.reals import Real, least_exact_binade, packed, sign_of, size_of, unpacked
from fanfold.devices.fpga.operators.shifters import shifted
from fanfold.devices.fpga.operators.wires import Wire, add_with_carry, cat, constant, inverted_if, mux


def product(a: Real, b: Real, *, thrifty: bool) -> Real:
    # If both are subnormal, the product is so far below every float that its digits hardly matter.
    least = min(
        a.least * b.least, *(x.least if y.subnormal else a.least * b.least for x, y in ((a, b), (b, a)))
    )
    return Real(
        constant(0) if a is b else a.sign ^ b.sign,
        multiplied(a.digits, b.digits, thrifty=thrifty),
        a.exponent + b.exponent,
        least,
        zero=a.zero | b.zero,
        infinite=a.infinite | b.infinite,
        nan=a.nan | b.nan | a.infinite & b.zero | a.zero & b.infinite,
    )


def _size(known: Known) -> tuple[float, float]:
    size = known.absolute()
    return size.low, size.high


def add(a: Wire, a_known: Known, b: Wire, b_known: Known, result: Known) -> Wire:
    x, y = unpacked(a, a_known), unpacked(b, b_known)
    ways = [_sum(*_by_size(a, a_known, b, b_known), result, is_larger=True)]
    if not (a_known.may_be_infinite and b_known.may_be_infinite):
        (a_low, a_high), (b_low, b_high) = _size(a_known), _size(b_known)
        ways.append(_sum(x, y, result, is_larger=a_low > b_high))
        ways.append(_sum(y, x, result, is_larger=b_low > a_high))
    return cheapest(*(packed(way, result) for way in ways))


def _by_size(a: Wire, a_known: Known, b: Wire, b_known: Known) -> tuple[Real, Real]:
    """The larger, then the smaller. Only the smaller is ever shifted, and their difference is positive."""
    either = a_known.join(b_known)
    a_size, b_size = size_of(a, either), size_of(b, either)
    a_sign, b_sign = sign_of(a, a_known), sign_of(b, b_known)
    swaps = a_size < b_size
    larger = unpacked(mux(swaps, b_size, a_size), either)
    smaller = unpacked(mux(swaps, a_size, b_size), either)
    # A NaN is larger than all else.
    smaller = replace(smaller, sign=mux(swaps, a_sign, b_sign), nan=constant(0))
    return replace(larger, sign=mux(swaps, b_sign, a_sign)), smaller


def fused(ab: Real, ab_known: Known, c: Real, c_known: Known, result: Known) -> Wire:
    (ab_low, ab_high), (c_low, c_high) = _size(ab_known), _size(c_known)
    # Strictly larger than the rounded product, so at least as large as the exact one.
    ways = _sum(ab, c, result, is_larger=ab_low > c_high), _sum(c, ab, result, is_larger=c_low > ab_high)
    return cheapest(*(packed(way, result) for way in ways))


def _sum(anchor: Real, other: Real, result: Known, *, is_larger: bool) -> Real:
    """The anchor stays put, and the other is shifted beside it. `is_larger` is a promise about the anchor."""
    precision = result.format.precision
    subtracts = anchor.sign ^ other.sign
    offset, exponent = other.exponent - anchor.exponent, anchor.exponent
    if is_larger:
        lowest_other = 1 if other.subnormal else other.least.bit_length()
        is_alike = anchor.subnormal and other.subnormal and anchor.least == other.least
        offset = offset.within(offset.low, 0 if is_alike else anchor.digits.width - lowest_other)
    else:
        # Beyond this the anchor is under a quarter of the other's last place, and how far does not matter.
        top = anchor.digits.width + 2 + max(precision - other.least.bit_length(), 0)
        top = max(min(top, offset.high), 0)
        # Where subnormals are possible, a zero has their exponent, and not garbage.
        is_vacant = constant(0) if other.subnormal else other.zero
        is_dwarfed = (offset > top) & ~is_vacant | anchor.zero
        exponent = mux(is_dwarfed, other.exponent - top, exponent)
        if not is_vacant.high:
            exponent = exponent.within(other.exponent.low - top, exponent.high)
        offset = mux(is_dwarfed, top, offset.within(offset.low, top))

    # Bits are kept below the anchor, so that whenever some are lost the rounding place is above them.
    cancels = subtracts.high
    guard = max(other.digits.width, precision + cancels) - (anchor.least.bit_length() - 1)
    by_range = anchor.exponent.high - (least_exact_binade(result) - precision)
    guard = max(min(guard, -offset.low, by_range), 0)
    aligned, lost = shifted(other.digits, offset + guard)
    if lost.high:
        aligned, guard = cat(lost, 1, aligned), guard + 1
    fixed = anchor.digits << guard

    if is_larger or not cancels:
        aligned = aligned.within(0, fixed.high) if is_larger else aligned
        digits = add_with_carry(fixed, inverted_if(subtracts, aligned), subtracts)
        digits = digits.within(0, fixed.high + aligned.high)
        sign = anchor.sign & ~(subtracts & result.may_be_zero & digits.equals(0))
    else:
        # A negative anchor leaves out the carry, so that a difference of zero counts as the other's: +0.
        total = add_with_carry(fixed, inverted_if(subtracts, aligned), subtracts & ~anchor.sign)
        flips = total < 0
        digits = inverted_if(flips, total).within(0, fixed.high + aligned.high)
        digits = (digits + (subtracts & (flips ^ anchor.sign))).within(0, fixed.high + aligned.high)
        sign = anchor.sign ^ flips
    is_whole = is_larger and not cancels and not anchor.subnormal
    return Real(
        mux(anchor.infinite, anchor.sign, mux(other.infinite, other.sign, sign)),
        digits,
        exponent - guard,
        anchor.least << guard if is_whole else 1,
        infinite=anchor.infinite | other.infinite,
        nan=anchor.nan | other.nan | anchor.infinite & other.infinite & subtracts,
    )
