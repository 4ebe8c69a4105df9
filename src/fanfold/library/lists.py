"""What lists do when their lengths are not known while compiling, in the kernel language."""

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
