"""The keys or the values of a keyed result, as arrays. A column's class says what its rows are."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.partials.texts import Integers, Texts
from fanfold.structs import dataclass


class Column(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def cut(self, start: int, stop: int) -> Column:
        """These rows, sharing what memory they can."""

    @abstractmethod
    def items(self) -> list[Any]: ...

    def item(self, row: int) -> Any:
        return self.cut(row, row + 1).items()[0]


@dataclass(frozen=True, eq=False)
class Numbers(Column):
    """Numbers or, if `data` has more axes, arrays."""

    data: NDArray[Any]
    weak: bool  # whether the rows are Python's numbers, rather than NumPy's

    def __len__(self) -> int:
        return len(self.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype, copy=copy)

    def cut(self, start: int, stop: int) -> Numbers:
        return Numbers(self.data[start:stop], self.weak)

    def items(self) -> list[Any]:
        items: list[Any] = self.data.tolist() if self.weak else list(as_array(self))
        return items

    def item(self, row: int) -> Any:
        return self.data.item(row) if self.weak else as_array(self)[row]


@dataclass(frozen=True, eq=False)
class Strings(Column):
    texts: Texts
    cls: type  # bytes or str

    def __len__(self) -> int:
        return len(self.texts)

    def cut(self, start: int, stop: int) -> Strings:
        return Strings(self.texts[start:stop], self.cls)

    def items(self) -> list[Any]:
        return self.texts.tolist(self.cls)

    def item(self, row: int) -> Any:
        text = self.texts.item(row)
        return text.decode() if self.cls is str else text


@dataclass(frozen=True, eq=False)
class Fields(Column):
    """Tuples, NamedTuples, lists of one length or, if there are `names`, dicts."""

    columns: tuple[Column, ...]
    cls: type
    names: tuple[Any, ...] | None
    count: int

    def __len__(self) -> int:
        return self.count

    def cut(self, start: int, stop: int) -> Fields:
        return type(self)(
            tuple(each.cut(start, stop) for each in self.columns), self.cls, self.names, stop - start
        )

    def items(self) -> list[Any]:
        rows = (
            zip(*(each.items() for each in self.columns), strict=True) if self.columns else [()] * self.count
        )
        return list(rows if self.cls is tuple else map(self._made_of, rows))

    def item(self, row: int) -> Any:
        return self._made_of([column.item(row) for column in self.columns])

    def _made_of(self, items: Iterable[Any]) -> Any:
        if self.names is not None:
            return dict(zip(self.names, items, strict=True))
        return self.cls(items) if self.cls in (tuple, list) else self.cls(*items)


class StandIns(Fields):
    """Objects such as dates, held as the fields of `cls`, their stand-in in compiled code."""

    def restored(self) -> NDArray[Any]:
        array: NDArray[Any] = self.cls.restored(*map(as_array, self.columns))  # type: ignore[attr-defined]
        return array

    def items(self) -> list[Any]:
        items: list[Any] = self.restored().tolist()
        return items

    def item(self, row: int) -> Any:
        return self.cut(row, row + 1).items()[0]


@dataclass(frozen=True, eq=False)
class Ragged(Column):
    """Row i is what `form` makes of the elements from offsets[i] up to offsets[i + 1]. They start at 0."""

    offsets: Integers
    elements: Column
    form: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cut(self, start: int, stop: int) -> Ragged:
        first, last = self.offsets.item(start), self.offsets.item(stop)
        return Ragged(self.offsets[start : stop + 1] - first, self.elements.cut(first, last), self.form)

    def items(self) -> list[Any]:
        bounds = itertools.pairwise(self.offsets.tolist())
        if self.form not in (as_array, as_list):
            return [self.form(self.elements.cut(*each)) for each in bounds]
        whole = self.form(self.elements)
        return [whole[start:stop] for start, stop in bounds]

    def item(self, row: int) -> Any:
        return self.form(self.elements.cut(self.offsets.item(row), self.offsets.item(row + 1)))


@dataclass(frozen=True, eq=False)
class Constant(Column):
    """One object for every row, such as a histogram's edges."""

    value: Any
    count: int

    def __len__(self) -> int:
        return self.count

    def cut(self, start: int, stop: int) -> Constant:
        return Constant(self.value, stop - start)

    def items(self) -> list[Any]:
        return [self.value] * self.count


@dataclass(frozen=True, eq=False)
class Objects(Column):
    """Whatever fits no other column. These stay in memory."""

    objects: list[Any]

    def __len__(self) -> int:
        return len(self.objects)

    def cut(self, start: int, stop: int) -> Objects:
        return Objects(self.objects[start:stop])

    def items(self) -> list[Any]:
        return list(self.objects)

    def item(self, row: int) -> Any:
        return self.objects[row]


def as_array(column: Column) -> NDArray[Any]:
    """A read-only view of numbers, or else an array of objects."""
    if not isinstance(column, Numbers):
        return np.fromiter(column.items(), object, len(column))
    view = column.data.view()
    view.flags.writeable = False
    return view


def as_list(column: Column) -> list[Any]:
    return column.items()


def pairs_of(keys: Column, values: Column) -> Fields:
    return Fields((keys, values), tuple, None, len(keys))
