"""Sums of squares with no rounding at all, spread over a few exact sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Slot, add
from fanfold.compiler.intrinsics import fma, rarely
from fanfold.partials.formats import Digits
from fanfold.reducers.base import Gathered
from fanfold.reducers.ordering import as_numpy
from fanfold.reducers.sums import SumCell

# Between these, a float64's square neither overflows nor loses bits of its rounding error to underflow.
_TINY, _HUGE = 2.0**-484, 2.0**511
_RESCALE_BITS = 19 * ir.DIGIT_BITS
_GROW, _SHRINK = 2.0**_RESCALE_BITS, 2.0**-_RESCALE_BITS

# The accumulators that a square may go to, with the power of two that each is to be multiplied by.
TERMS = (
    ("squares", 0),
    ("square errors", 0),
    ("tiny squares", -2 * _RESCALE_BITS),
    ("huge squares", 2 * _RESCALE_BITS),
    ("cross products", 32),
    ("high squares", 64),
)


def add_square(slot: Slot, number: Any) -> None:
    """Kernel language: emit a number's square to the slot's children that TERMS names."""
    number = as_numpy(number)
    if isinstance(number, np.float32):
        add(slot.child("squares"), np.float64(number) * np.float64(number))
    elif isinstance(number, np.float64):
        _add_float64_square(slot, number)
    elif isinstance(number, np.uint64):
        _add_uint64_square(slot, number)
    elif isinstance(number, np.int64):
        _add_uint64_square(slot, abs(number).view(np.uint64))
    elif isinstance(number, np.uint32):
        add(slot.child("squares"), np.uint64(number) * np.uint64(number))
    else:
        add(slot.child("squares"), np.int64(number) * np.int64(number))


def _add_float64_square(slot: Slot, number: np.float64) -> None:
    size = abs(number)
    ordinary = size if (size >= _TINY) & (size < _HUGE) else np.float64(0)
    _add_product(slot.child("squares"), slot.child("square errors"), ordinary)
    if rarely(ordinary != size):
        if size < _TINY:
            _add_product(slot.child("tiny squares"), slot.child("tiny squares"), size * _GROW)
        elif size < np.inf:
            _add_product(slot.child("huge squares"), slot.child("huge squares"), size * _SHRINK)
        else:
            add(slot.child("huge squares"), size)


def _add_product(rounded: Slot, error: Slot, number: np.float64) -> None:
    square = number * number
    add(rounded, square)
    add(error, fma(number, number, -square))


def _add_uint64_square(slot: Slot, number: np.uint64) -> None:
    low, high = number & 0xFFFFFFFF, number >> 32
    add(slot.child("squares"), low * low)
    if high != 0:
        add(slot.child("cross products"), high * low)
        add(slot.child("cross products"), high * low)
        add(slot.child("high squares"), high * high)


def square_terms(gathered: Gathered) -> list[tuple[Digits, int]]:
    return [(part, shift) for name, shift in TERMS if (part := gathered.part(name)) is not None]


class SquaresCell(SumCell):
    def add(self, position: int, item: Any) -> bool:
        units, exponent = self.parse(item)
        self.add_exact(units * units, 2 * exponent)
        if self.specials & ir.SAW_NEGATIVE_INFINITY:
            self.specials = self.specials & ir.SAW_NAN | ir.SAW_POSITIVE_INFINITY
        return False
