"""`range` as an input."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.errors import InputError
from fanfold.inputs.arrays import Elements
from fanfold.inputs.source import Source
from fanfold.structs import dataclass


@dataclass(frozen=True, eq=False)
class Integers:
    """A start of 0 and a step of 1 are held as None, so that kernels are compiled knowing them.

    An index that is the position plus a constant gives contiguous loads, and the position itself is
    known not to be negative.
    """

    start: np.int64 | None
    step: np.int64 | None
    length: int
    types = ("int",)

    def record(self, position: int) -> tuple[Any, ...]:
        # The result fits, so int64 arithmetic is right even where it wraps on the way, and needs no checks.
        number = np.int64(position)
        if self.step is not None:
            number = number * self.step
        if self.start is not None:
            number = number + self.start
        return (int(number),)


def range_source(numbers: range, *, compiled: bool) -> Source:
    if numbers[MAX_POSITIONS:]:
        raise InputError(f"{numbers} is too long: a job has at most 2**62 records.")
    if not compiled:
        return Elements(numbers)
    if not numbers:
        return Integers(None, None, 0)
    start, step = numbers.start, numbers.step
    if not (-(2**63) <= start < 2**63 and -(2**63) <= numbers[-1] < 2**63):
        raise InputError(
            f"{numbers} holds integers that do not fit in 64 bits. Add the offset to a np.uint64 or a float "
            'in the mapper, or run with on="python".'
        )
    wrapped_step = (step + 2**63) % 2**64 - 2**63
    return Integers(
        None if start == 0 else np.int64(start), None if step == 1 else np.int64(wrapped_step), len(numbers)
    )
