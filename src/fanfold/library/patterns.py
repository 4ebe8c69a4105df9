"""`ff.patterns`: which of many patterns start at a place in a text.

Most places start none, and a bit filter over the hashes of the patterns' first bytes rejects those without
a branch. At the rest, the same hashes give the few lengths worth trying, and the text of each length is
looked up among the patterns. No step's cost depends on how many patterns there are.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import load
from fanfold.compiler.intrinsics import at, rarely, trailing_zeros
from fanfold.errors import ArgumentError, CompileError, InputError
from fanfold.library.lookup.columns import place_of
from fanfold.library.lookup.gathering import column_of, texts_of
from fanfold.library.lookup.hashing import leading_words
from fanfold.library.lookup.index import Index
from fanfold.library.text import Bytes

_LONGEST_PREFIX = 8
_MOST_FILTERS = 3
_FACTORS = (0x9E3779B1, 0x85EBCA6B)  # for a prefix's two halves
_BITS_PER_PREFIX = 256
_FILTER_BITS = 13, 25  # the least and the most, as powers of two
_GROUPS = 64  # of lengths: a bit for each
# Following up a hit costs about as much as trying this many more filters.
_COST_OF_HIT = 60
# Real text is no less predictable than if each byte were drawn from this many.
_ALPHABET = 10.0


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
        return Searcher(self._texts, self._indexes)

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


@dataclass(frozen=True, eq=False)
class _Filter:
    """For the patterns that are hashed on one length of prefix."""

    # Shifted left, so that the bytes after the prefix drop out of the products.
    low_factor: np.uint32
    high_factor: np.uint32
    shift: np.uint32
    bits: NDArray[np.uint32]
    groups: NDArray[np.uint64]  # beside each word of bits, the groups of lengths of its patterns

    @staticmethod
    def of(prefix: int, words: NDArray[np.uint64], groups: NDArray[np.int64]) -> _Filter:
        """Plain Python: from each pattern's first eight bytes and its group."""
        kept = min(prefix, 4), max(prefix - 4, 0)
        low, high = (np.uint32((f << 32 - 8 * size) % 2**32) for f, size in zip(_FACTORS, kept, strict=True))
        size = int(np.clip((len(words) * _BITS_PER_PREFIX - 1).bit_length(), *_FILTER_BITS))
        places = words.astype(np.uint32) * low + (words >> 32).astype(np.uint32) * high >> 32 - size
        bits, masks = np.zeros(1 << size - 5, np.uint32), np.zeros(1 << size - 5, np.uint64)
        np.bitwise_or.at(bits, places >> 5, np.uint32(1) << (places & 31))
        np.bitwise_or.at(masks, places >> 5, np.uint64(1) << groups.view(np.uint64))
        return _Filter(low, high, np.uint32(32 - size), bits, masks)

    def probe(self, address: Any) -> tuple[Any, Any]:
        """Whether a pattern may start here, as 1 or 0, and the word of bits that says so."""
        low, high = load(address, np.uint32), load(address + 4, np.uint32)
        place = low * self.low_factor + high * self.high_factor >> (self.shift & 31)
        word = np.int32(place >> 5)
        return at(self.bits, word) >> (place & 31) & 1, word


def _prefix_lengths(data: NDArray[np.uint8], sizes: NDArray[np.int64]) -> tuple[int, ...]:
    """What to hash patterns on. A few short ones get a filter of their own, so as not to blunt the rest's."""
    shares = np.bincount(data) / len(data)
    alphabet = min(1 / float(shares @ shares), _ALPHABET)
    counts = np.bincount(np.minimum(sizes, _LONGEST_PREFIX)).tolist()
    shortest, *others = lengths = [length for length, count in enumerate(counts) if count]

    def cost(prefixes: tuple[int, ...]) -> float:
        hits = sum(counts[length] / alphabet ** max(p for p in prefixes if p <= length) for length in lengths)
        return float(len(prefixes) + _COST_OF_HIT * hits)

    choices = (itertools.combinations(others, count) for count in range(_MOST_FILTERS))
    return min(((shortest, *longer) for longer in itertools.chain.from_iterable(choices)), key=cost)


class Searcher:
    """`Patterns` in compiled code."""

    def __init__(self, texts: Sequence[bytes | str], indexes: dict[bytes, list[int]]) -> None:
        sizes = np.fromiter(map(len, indexes), np.int64)
        distinct = texts_of(b"".join(indexes), sizes, bytes)
        self.longest = int(sizes.max())
        self._size = len(texts)
        self._texts = column_of(texts)
        self._index = Index(distinct, len(indexes))

        # Patterns that are equal form a chain of indexes.
        self._firsts = np.array([each[0] for each in indexes.values()])
        self._nexts = np.full(len(texts), -1)
        for each in indexes.values():
            if len(each) > 1:
                self._nexts[each[:-1]] = each[1:]

        lengths, ranks = np.unique(sizes, return_inverse=True)
        self._group_size = np.int64(-(-len(lengths) // _GROUPS))
        self._lengths = np.append(lengths, np.full(self._group_size, np.iinfo(np.int64).max))
        words, groups = leading_words(distinct.data, distinct.offsets[:-1], sizes), ranks // self._group_size
        prefixes = _prefix_lengths(distinct.data, sizes)
        tiers = np.searchsorted(prefixes, sizes, "right") - 1
        self._filters = tuple(
            _Filter.of(prefix, words[tiers == tier], groups[tiers == tier])
            for tier, prefix in enumerate(prefixes)
        )

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._texts.at(place_of(index, self._size, "tuple"))

    def __iter__(self) -> Iterator[Any]:
        for index in range(self._size):
            yield self._texts.at(index)

    def at(self, window: Any) -> Iterator[int]:
        if not isinstance(window, (bytes, str)):
            raise CompileError("patterns are found in bytes or str")
        view: Any = window
        # Bytes past the window's end affect only the filters of patterns that are too long for it.
        probes = [each.probe(view.address) for each in self._filters]
        hit = np.uint32(0)
        for passes, _ in probes:
            hit |= passes
        if rarely(hit):
            groups = np.uint64(0)
            for place, (passes, word) in enumerate(probes):
                groups |= at(self._filters[place].groups, word) & np.uint64(-np.int64(passes))
            yield from self._confirmed(view, groups)

    def _confirmed(self, view: Any, groups: Any) -> Iterator[int]:
        while groups:
            first = np.int64(trailing_zeros(groups)) * self._group_size
            groups &= groups - 1
            for rank in range(first, first + self._group_size):
                length = at(self._lengths, rank)
                row = self._index.find(Bytes(view.address, length)) if length <= view.size else -1
                index = at(self._firsts, row) if row >= 0 else -1
                while index >= 0:
                    yield int(index)
                    index = at(self._nexts, index)
