"""Barrel shifters that keep only the bits that can still matter."""

from __future__ import annotations

from typing import NamedTuple

from fanfold.devices.fpga.operators.wires import FALSE, TRUE, Wire, cat, mux, ones


def shifted(wire: Wire, left: Wire) -> tuple[Wire, Wire]:
    """An unsigned wire times 2**left, rounded down, and whether that lost anything. `left` has any sign."""
    if left.low >= 0:
        return _shifted_left(wire << left.low, left - left.low), FALSE
    lost = wire.bits(0, -left.high).any()
    wire, spare = wire >> max(-left.high, 0), max(left.high, 0)
    right = left.high - left
    levels = min(right.width, (wire.width + spare).bit_length())
    # All the levels together empty the wire, so an amount beyond them just turns them all on.
    beyond = (right >> levels).any()
    # Small steps come first, while the wire is narrow: it grows into the spare bits below as it needs them.
    for level in range(levels):
        step, shifts = 1 << level, right.bit(level) | beyond
        grown = min(step, spare)
        lost |= shifts & wire.bits(0, step - grown).any()
        wire, spare = mux(shifts, wire >> step - grown, wire << grown), spare - grown
    return wire << spare, lost


def _shifted_left(wire: Wire, amount: Wire) -> Wire:
    high = wire.high << amount.high
    for level in range(amount.width):
        wire = mux(amount.bit(level), wire << (1 << level), wire).within(0, high)
    return wire


class Normalised(NamedTuple):
    top: Wire  # the bits that were asked for
    rest: Wire  # whether any below them is set
    shift: Wire


def normalised(wire: Wire, width: int, keep: int, most: int, limit: Wire | None = None) -> Normalised:
    """Shifts left until bit `width - 1` is set, but by no more than `limit`.

    `most` bounds the shift that a wire other than zero needs. For zero, the count means nothing.
    """
    levels = (most if limit is None else min(most, limit.high)).bit_length()
    # Once a level passes up a step that the limit allows, the smaller steps cannot reach the limit.
    is_free = TRUE if limit is None else (limit >> levels).any()
    rest = count = FALSE
    for level in reversed(range(-1, levels)):
        excess = max(width - keep - ones(level + 1), 0)
        rest |= wire.bits(0, excess).any()
        wire, width = wire >> excess, width - excess
        if level < 0:
            break
        step = 1 << level
        is_empty = wire.bits(max(width - step, 0), width).equals(0)
        allowed = TRUE if limit is None else limit.bit(level)
        shifts = is_empty & (is_free | allowed)
        is_free |= allowed & ~is_empty
        wire = mux(shifts, wire.bits(0, width - step) << step, wire)
        count = cat(shifts, 1, count)
    return Normalised(wire << keep - width, rest, count.within(0, most))
