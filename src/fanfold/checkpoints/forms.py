"""Arrays from a file, checked against their accumulator. Each check raises ValueError.

The checksum shows only that a file is as it was written. Merging trusts sizes and keys, in native code too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.partials.formats import Columns


def integer(number: object, low: int = 0, high: int = ir.MAX_POSITIONS) -> int:
    if type(number) is not int or not low <= number <= high:
        raise ValueError(f"{number!r} is not an integer from {low} to {high}")
    return number


def shaped(array: NDArray[Any], dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
    """None stands for any length."""
    lengths = zip(array.shape, shape, strict=True)
    if not np.can_cast(array.dtype, dtype) or any(wanted not in (None, found) for found, wanted in lengths):
        raise ValueError(f"an array is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
    return array.astype(dtype, copy=False)


def within(array: NDArray[Any], high: int) -> NDArray[Any]:
    if array.size and not 0 <= array.min() <= array.max() <= high:
        raise ValueError(f"an array has a number that is not from 0 to {high}")
    return array


def table(
    arrays: Sequence[NDArray[Any]], types: Sequence[Type], texts: Sequence[int] = (), rows: int | None = None
) -> Columns:
    columns: list[NDArray[Any]] = []
    for place, (array, type) in enumerate(zip(arrays, types, strict=True)):
        if place in texts:
            columns.append(shaped(array, np.uint8, None))
            continue
        column = shaped(array, type.dtype, rows)
        if place - 1 in texts and within(column, len(columns[-1])).sum() != len(columns[-1]):
            raise ValueError("the lengths of some texts do not add up to their bytes")
        columns.append(column)
        rows = len(column)
    return tuple(columns)
