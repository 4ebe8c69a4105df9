"""`ff.patterns`: which of many patterns start at a place in a text."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fanfold.errors import ArgumentError, InputError
from fanfold.library.searching import Searcher


def patterns(texts: Iterable[bytes | str]) -> Patterns:
    """Texts to search for, all at once. A str is matched as its UTF-8."""
    if isinstance(texts, bytes | str) or not isinstance(texts, Iterable):
        raise ArgumentError(f"ff.patterns takes a list of bytes or str, not one {type(texts).__name__}")
    return Patterns(tuple(texts))


def _encoded(index: int, text: object) -> bytes:
    if not isinstance(text, bytes | str):
        raise ArgumentError(f"pattern {index} must be bytes or str, not {type(text).__name__}")
    if not text:
        raise InputError(f"pattern {index} is empty, so it would match everywhere")
    try:
        return text.encode() if isinstance(text, str) else bytes(text)
    except UnicodeEncodeError:
        raise InputError(f"pattern {index} is not valid Unicode: {text!r}") from None


class Patterns(Sequence[Any]):
    """The patterns as they were given. `longest` is in bytes: the width that `ff.text` needs."""

    def __init__(self, texts: tuple[bytes | str, ...]) -> None:
        if not texts:
            raise InputError("ff.patterns needs at least one pattern")
        indexes = defaultdict(list)
        for index, text in enumerate(texts):
            indexes[_encoded(index, text)].append(index)
        self._texts = texts
        self._indexes = dict(indexes)
        self._lengths = sorted(set(map(len, indexes)))

    @property
    def longest(self) -> int:
        return self._lengths[-1]

    def at(self, window: bytes | str) -> Iterator[int]:
        """The index of each pattern that the window starts with: shortest first, and then by index."""
        data = window.encode() if isinstance(window, str) else window
        for length in self._lengths:
            if length > len(data):
                break
            yield from self._indexes.get(data[:length], ())

    @functools.cached_property
    def _searcher(self) -> Searcher:
        return Searcher(self._texts, [_encoded(*each) for each in enumerate(self._texts)])

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, index: Any) -> Any:
        return self._texts[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return Patterns, (self._texts,)

    def __repr__(self) -> str:
        return f"<{len(self)} pattern{'s' * (len(self) > 1)} of up to {self.longest} bytes>"


def searcher_for(patterns: Patterns) -> Searcher:
    return patterns._searcher
