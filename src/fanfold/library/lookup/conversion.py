"""Plain Python: the table for a container, built again only if the container has changed."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Collection, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fanfold.compiler.defaults import default_of
from fanfold.library import dates
from fanfold.library.lookup.gathering import column_of
from fanfold.library.lookup.tables import DictTable, ListTable, OwnLookups, SetTable
from fanfold.structs import dataclass

_ATOMS: tuple[type, ...] = (int, float, str, bytes, type(None), np.number, np.bool_, *dates.CLASSES)
_ITEMS = (*_ATOMS, tuple, list, dict, np.ndarray)
_WORTH_KEEPING = 32  # items
_MOST_KEPT = 16


@dataclass(frozen=True)
class _Built:
    container: Any  # held, so that its id stays its own
    contents: tuple[Sequence[Any], ...]
    table: SetTable


# By id, oldest first. As in the cache of translations, every change is one atomic operation.
_recent: dict[int, _Built] = {}


def table_for_sequence(items: Sequence[Any]) -> Any:
    """Functions and other objects stay as they are, for loops to unroll."""
    return table_for(items) if not items or isinstance(items[0], _ITEMS) else items


def table_for(container: Any) -> SetTable:
    key = id(container)
    built = _recent.pop(key, None)
    if built is None or not _is_current(built):
        contents = _contents(container)
        built = _Built(container, contents, _build(container, contents))
        built.table.stands_for = type(container)
        if len(container) < _WORTH_KEEPING or not all(map(are_immutable, contents)):
            return built.table
    _forget_unwanted()
    _recent[key] = built
    return built.table


def are_immutable(items: Collection[Any]) -> bool:
    classes = set(map(type, items))
    if all(issubclass(cls, _ATOMS) for cls in classes):
        return True
    if not all(issubclass(cls, (*_ATOMS, tuple)) for cls in classes):
        return False
    return are_immutable([field for item in items if isinstance(item, tuple) for field in item])


def _views(container: Any) -> tuple[Collection[Any], ...]:
    return (container, container.values()) if isinstance(container, dict) else (container,)


def _contents(container: Any) -> tuple[Sequence[Any], ...]:
    return tuple(map(list, _views(container)))


def _is_current(built: _Built) -> bool:
    """By identity, as equality would not tell 1 from 1.0, or 0.0 from -0.0."""
    if isinstance(built.container, tuple | frozenset):
        return True
    if isinstance(built.table, DictTable) and built.table._missing != default_of(built.container):
        return False
    pairs = zip(_views(built.container), built.contents, strict=True)
    return all(len(now) == len(then) and all(map(operator.is_, now, then)) for now, then in pairs)


def _forget_unwanted() -> None:
    """Containers cannot be weakly referenced, so this looks for those that only the cache holds."""
    entries = list(_recent.copy().items())
    for age, (key, built) in zip(itertools.count(1), reversed(entries)):
        if age >= _MOST_KEPT or sys.getrefcount(built.container) <= 2:  # the other is the argument
            _recent.pop(key, None)


def _build(container: Any, contents: tuple[Sequence[Any], ...]) -> SetTable:
    keys, values = contents[0], contents[-1]
    if isinstance(container, dict):
        lookups = (getattr(type(container), name) for name in ("__getitem__", "get", "__contains__"))
        cls = OwnLookups if any(isinstance(each, FunctionType) for each in lookups) else DictTable
        return cls(len(keys), lambda: column_of(keys), lambda: column_of(values), default_of(container))
    if isinstance(container, list | tuple):
        return ListTable(keys, "list" if isinstance(container, list) else "tuple")
    return SetTable(len(keys), lambda: column_of(keys))
