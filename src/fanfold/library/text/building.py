"""New text, made in the record's scratch memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.addresses import address_of, scratch, store
from fanfold.library.text import searching, utf8
from fanfold.library.text.comparing import size_of
from fanfold.library.text.parts import stepped
from fanfold.library.text.scanning import word_at


class Builder:
    """Text of at most `capacity` bytes. Nothing else may be built until it is finished."""

    def __init__(self, capacity: Any) -> None:
        self.data = scratch(capacity)
        self.size = np.int64(0)

    def add_word(self, word: Any, size: Any) -> None:
        """The first bytes of a word."""
        store(self.data, self.size, word)
        self.size = self.size + size

    def add(self, address: Any, size: Any) -> None:
        offset = np.int64(0)
        while offset < size:
            store(self.data, self.size + offset, word_at(address + offset))
            offset = offset + 8
        self.size = self.size + size

    def finish(self, cls: Any) -> Any:
        return cls(address_of(self.data), self.size)


def concatenate(cls: Any, left: Any, right: Any) -> Any:
    built = Builder(size_of(left) + size_of(right))
    built.add(left.address, left.size)
    built.add(right.address, right.size)
    return built.finish(cls)


def repeat(text: Any, times: Any) -> Any:
    times = max(int(times), 0) if text.size != 0 else 0
    built = Builder(int(text.size) * times)
    for _ in range(times):
        built.add(text.address, text.size)
    return built.finish(type(text))


def join(separator: Any, items: Any) -> Any:
    """The items are read twice, and reading them must build nothing."""
    size = np.int64(0)
    for item in items:
        size = size + size_of(separator.alike(item, "a join()")) + separator.size
    built, gap = Builder(size), np.int64(0)
    for item in items:
        built.add(separator.address, gap)
        built.add(item.address, item.size)
        gap = separator.size
    return built.finish(type(separator))


def replace(text: Any, old: Any, new: Any, limit: Any) -> Any:
    count = searching.count(old, text)
    count = count if limit < 0 else min(count, limit)
    if count == 0:
        return text
    built = Builder(text.size + int(count) * int(size_of(new) - size_of(old)))
    here = text.address
    for done in range(count):
        if size_of(old) != 0:
            place = searching.find(old, here, text.end)
        else:
            place = here if done == 0 else here + (utf8.size_at(here) if isinstance(text, str) else 1)
        built.add(here, place - here)
        built.add(new.address, size_of(new))
        here = place + size_of(old)
    built.add(here, text.end - here)
    return built.finish(type(text))


def slice_in_steps(text: Any, chosen: slice) -> Any:
    length = len(text)
    start, step, count = stepped(chosen, length)
    is_bytewise = isinstance(text, bytes) or length == text.size
    built = Builder(count if is_bytewise else min(4 * count, text.size))
    here = text.address + start if is_bytewise else utf8.address_of_character(text, max(start, 0))
    for done in range(count):
        if done > 0 and is_bytewise:
            here = here + step
        elif done > 0:
            for _ in range(abs(step)):
                here = here + utf8.size_at(here) if step > 0 else utf8.previous(here)
        built.add_word(word_at(here), 1 if is_bytewise else utf8.size_at(here))
    return built.finish(type(text))
