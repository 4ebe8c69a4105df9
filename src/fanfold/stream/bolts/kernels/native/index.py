"""A batch as one buffer: the tuples' fields end to end, and an index of where each tuple's share starts.

The buffer begins with the place of each section, in bytes. A section holds a field, or the offsets of a
count that may vary: `offsets[t]` is the sum of the counts before tuple t.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.checks import positive_integer
from fanfold.errors import ArgumentError, InputError
from fanfold.partials.texts import Integers, offsets_of
from fanfold.stream.bolts.kernels.native.definition import MOST, Native, Size
from fanfold.stream.bolts.kernels.native.signature import Parameter
from fanfold.stream.values import Columns, Values, as_list

_ALIGNMENT = 16
_ROWS: Any = tuple, list, np.void, np.ndarray
_MOST_OUTPUT_BYTES = 1 << 31  # of one tuple


@dataclass(frozen=True)
class Plan:
    """Which sections a function's batches have. Its wrapper is written for them."""

    native: Native
    fields: Sequence[Parameter]

    @property
    def sizes(self) -> dict[str, Size]:
        return {"threads": self.native.threads, "emits": self.native.emits, "length": self.native.length or 1}

    @property
    def sections(self) -> list[str]:
        counts = [f"{name} offsets" for name, size in self.sizes.items() if callable(size)]
        counts += ["element offsets"] * (callable(self.native.emits) or callable(self.native.length))
        ragged = [f"{each.name}[] offsets" for each in self.fields if each.is_array and each.shape is None]
        return [*counts, *ragged, *(each.name for each in self.fields)]


@dataclass(frozen=True, eq=False)
class Packed:
    count: int
    pieces: list[tuple[int, NDArray[Any]]]  # of the buffer, each at its offset
    size: int
    sections: dict[str, NDArray[Any]]
    output_starts: list[int]  # in the other buffer, which begins with a status for each tuple
    output_size: int

    def total(self, name: str, each: Any) -> int:
        return int(self.sections[f"{name} offsets"][-1]) if callable(each) else int(self.count * each)

    def offsets(self, name: str, each: Any) -> Integers:
        return self.sections[f"{name} offsets"] if callable(each) else np.arange(self.count + 1) * int(each)


def packed(plan: Plan, values: Values) -> Packed:
    """Raises if any tuple is unfit."""
    native, count, sections = plan.native, len(values), dict[str, NDArray[Any]]()
    for field, column in zip(plan.fields, _columns(values, len(plan.fields)), strict=True):
        if field.is_array and field.shape is None:
            sections[field.name], sections[f"{field.name}[] offsets"] = _ragged(field, column)
        else:
            sections[field.name] = _uniform(field, column)
    counts: dict[str, Any] = plan.sizes
    for name, size in plan.sizes.items():
        if callable(size):
            counts[name] = np.array([_count(size(value), name) for value in as_list(values)], np.int64)
            sections[f"{name} offsets"] = offsets_of(counts[name])
    # A number for each tuple, or one for all.
    emits, elements = counts["emits"], counts["emits"] * counts["length"]
    if np.ndim(elements):
        sections["element offsets"] = offsets_of(elements)
    outputs = [4 * count]
    for output in native.signature.outputs:
        items, each = (elements, 1) if output.shape is None else (emits, math.prod(output.shape))
        if int(np.max(items)) * each * output.dtype.itemsize > _MOST_OUTPUT_BYTES:
            raise InputError(f"a tuple's {output.name} would take more than 2 GiB.")
        outputs.append(int(items.sum() if np.ndim(items) else items * count) * each * output.dtype.itemsize)
    _, *output_starts, output_size = _starts(outputs)
    arrays = [sections[name] for name in plan.sections]
    _, *starts, size = _starts([8 * (len(arrays) + len(output_starts)), *(each.nbytes for each in arrays)])
    pieces = [(0, np.array([*starts, *output_starts], np.int64)), *zip(starts, arrays, strict=True)]
    return Packed(count, pieces, size, sections, output_starts, output_size)


def converted(parameter: Parameter, value: Any) -> NDArray[Any]:
    """One value, with the parameter's type. Only a float may lose precision."""
    if isinstance(value, bytes | str) and parameter.is_array and parameter.dtype.itemsize == 1:
        value = np.frombuffer(value.encode() if isinstance(value, str) else value, parameter.dtype)
    array = _cast(parameter, _as_array(value))
    if not parameter.is_array and array.ndim:
        raise ArgumentError(f"{parameter.name} is one number, and was given an array.")
    if parameter.shape is not None and array.shape != parameter.shape:
        raise InputError(f"{parameter.name} has the shape {parameter.shape}, and was given {array.shape}.")
    return array


def _as_array(value: Any) -> NDArray[Any]:
    """NumPy makes floats of integers if some are signed and others are past int64, or are uint64."""
    array = np.asarray(value)
    if array.dtype.kind == "f" and array.size and isinstance(value, list | tuple):
        first = value
        while isinstance(first, list | tuple):
            first = first[0]
        if np.asarray(first).dtype.kind != "f":
            items = np.array(value, object)
            if all(isinstance(item, int | np.integer) for item in items.flat):
                return items
    return array


def _cast(parameter: Parameter, array: NDArray[Any]) -> NDArray[Any]:
    dtype = parameter.dtype
    if array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    if array.dtype.kind == "O" and all(isinstance(item, int | np.integer) for item in array.flat):
        array = np.array(list(map(int, array.flat)), object).reshape(array.shape)
    elif array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        raise ArgumentError(f"{parameter.name} is of {parameter.type}, and was given {array.dtype.name}.")
    if (
        dtype.kind != "f"
        and not np.iinfo(dtype).min <= int(array.min()) <= int(array.max()) <= np.iinfo(dtype).max
    ):
        raise InputError(
            f"{parameter.name} is of {parameter.type}, and was given a number that does not fit."
        )
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def _columns(values: Values, count: int) -> Sequence[Values]:
    """A function with one field takes the whole tuple as that."""
    if count == 1:
        return [as_list(values) if isinstance(values, Columns) else values]
    if isinstance(values, Columns) and len(values.fields) == count:
        return values.fields
    rows = as_list(values)
    if not all(isinstance(row, _ROWS) and len(row) == count for row in rows):
        raise ArgumentError(f"the function takes tuples of {count} fields.")
    return [[row[place] for row in rows] for place in range(count)]


def _uniform(field: Parameter, column: Values) -> NDArray[Any]:
    if isinstance(column, np.ndarray) and column.shape[1:] == (field.shape or ()):
        return _cast(field, column)
    items = as_list(column)
    if not field.is_array and set(map(type, items)) in ({int}, {float}):
        if (array := np.array(items)).dtype.kind == "i" or type(items[0]) is float:
            return _cast(field, array)
    return np.array([converted(field, item) for item in items])


def _ragged(field: Parameter, column: Values) -> tuple[NDArray[Any], Integers]:
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return _cast(field, column), np.arange(len(column) + 1) * column[0].size
    arrays = [converted(field, item).reshape(-1) for item in as_list(column)]
    return np.concatenate(arrays), offsets_of(np.fromiter(map(len, arrays), np.int64, len(arrays)))


def _count(number: Any, name: str) -> int:
    return 0 if number == 0 else positive_integer(number, f"a tuple's {name}", MOST)


def _starts(sizes: Iterable[int]) -> list[int]:
    return list(itertools.accumulate((-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes), initial=0))
