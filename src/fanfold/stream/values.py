"""The tuples of a batch, which are any Python values: as a list, an array of rows, or columns."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Selection: TypeAlias = slice | NDArray[np.intp]

PYTHONS_OWN = (np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float64))


@dataclass(frozen=True, eq=False)
class Columns:
    """Tuples or NamedTuples, held a field at a time. There is at least one field."""

    fields: tuple[Values, ...]
    cls: type[tuple[Any, ...]] = tuple

    def __len__(self) -> int:
        return len(self.fields[0])


# Nobody changes these once they are in a batch: several bolts may be reading them.
Values: TypeAlias = list[Any] | NDArray[Any] | Columns


def select(values: Values, selection: Selection) -> Values:
    if isinstance(values, Columns):
        return Columns(tuple([select(field, selection) for field in values.fields]), values.cls)
    if isinstance(values, np.ndarray) or isinstance(selection, slice):
        return values[selection]
    return list(map(values.__getitem__, selection.tolist()))


def concatenate(parts: Sequence[Values]) -> Values:
    first = parts[0]
    if len(parts) == 1:
        return first
    if len(set(map(_form, parts))) > 1 or isinstance(first, list):
        return list(itertools.chain.from_iterable(map(as_list, parts)))
    if isinstance(first, Columns):
        columns = zip(*[part.fields for part in parts if isinstance(part, Columns)], strict=True)
        return Columns(tuple(map(concatenate, columns)), first.cls)
    return np.concatenate(parts)  # type: ignore[arg-type]


def _form(values: Values) -> object:
    if isinstance(values, Columns):
        return values.cls, len(values.fields)
    return (values.dtype, values.shape[1:]) if isinstance(values, np.ndarray) else None


def as_list(values: Values) -> list[Any]:
    """What a Python function sees. NumPy scalars become Python's numbers where those hold the same."""
    if isinstance(values, Columns):
        rows = zip(*map(as_list, values.fields), strict=True)
        return list(rows if values.cls is tuple else map(values.cls._make, rows))  # type: ignore[attr-defined]
    if isinstance(values, np.ndarray):
        return values.tolist() if values.ndim == 1 and values.dtype in PYTHONS_OWN else list(values)
    return values


def weight(value: Any, depth: int = 3) -> int:
    """Roughly how many bytes one tuple takes."""
    if isinstance(value, np.ndarray | np.generic):
        return value.nbytes
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, tuple | list | dict) and depth and value:
        items = list(value.values()) if isinstance(value, dict) else value
        sample = items[:16]
        return sum([weight(item, depth - 1) for item in sample]) * len(items) // len(sample)
    return 8 if isinstance(value, int | float) else sys.getsizeof(value)


def bytes_each(values: Values) -> int:
    """An estimate, from the first and last tuples. There is at least one."""
    if isinstance(values, Columns):
        return sum(map(bytes_each, values.fields))
    return max(weight(values[0]), weight(values[-1]), 1)
