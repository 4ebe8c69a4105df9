"""The operations on lists that are loops, in the kernel language."""

from __future__ import annotations

from typing import Any

from fanfold.compiler.intrinsics import at


def extend(items: list[Any], others: Any) -> None:
    for item in others:
        items.append(item)


def concatenate(left: Any, right: Any) -> list[Any]:
    items = list(left)
    items.extend(right)
    return items


def sliced(items: list[Any], part: slice) -> list[Any]:
    return [at(items, index) for index in range(len(items))[part]]


def pop(items: list[Any], index: int) -> Any:
    item = items[index]
    for place in range(index + len(items) if index < 0 else index, len(items) - 1):
        items[place] = at(items, place + 1)
    items.pop()
    return item


def insert(items: list[Any], index: int, item: Any, /) -> None:
    place = len(range(len(items))[:index])
    items.append(item)
    for later in range(len(items) - 1, place, -1):
        items[later] = at(items, later - 1)
    items[place] = item


def reverse(items: list[Any], /) -> None:
    for place in range(len(items) // 2):
        items[place], items[-1 - place] = items[-1 - place], items[place]
