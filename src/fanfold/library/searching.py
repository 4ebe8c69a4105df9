"""What `ff.patterns` becomes in compiled code. No step's cost depends on how many patterns there are.

Most places start no pattern, and Bloom filters of the patterns' first bytes reject those without a branch,
in SIMD lanes. At the other places, the same hashes give the few lengths that are worth trying, and the
text of each length is looked up among the patterns. If the patterns are few, a sieve comes before all that,
and rejects a whole gang of places in a few byte shuffles.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import address_of, load, sieve
from fanfold.compiler.intrinsics import at, rarely, static, trailing_zeros
from fanfold.errors import CompileError
from fanfold.library.lookup.columns import Texts, place_of
from fanfold.library.lookup.gathering import column_of, texts_of
from fanfold.library.lookup.hashing import Hashes, hash_pair, hash_text, hash_texts, hash_word, leading_words
from fanfold.library.text import Bytes

_LONGEST_PREFIX = 8
_MOST_FILTERS = 3
_FACTORS = 0x9E3779B1, 0x85EBCA6B  # for a prefix's two halves
_WORDS_PER_PREFIX = 4
_FILTER_WORDS = 9, 20  # the least and the most, as powers of two
_GROUPS = 64  # of lengths: a bit for each
_HEAD = 16  # bytes of a pattern that are hashed and compared without a loop
# Following up a hit costs about as much as trying this many more filters.
_COST_OF_HIT = 60
# Real text is no less predictable than if each byte were drawn from this many.
_ALPHABET = 8.0
_SIEVE_DEPTH, _SIEVE_CLASSES = 6, 8
_MOST_SIEVED = 32  # with more patterns, some place in most gangs passes


class Searcher:
    def __init__(self, texts: Sequence[bytes | str], encoded: Sequence[bytes]) -> None:
        sizes = np.fromiter(map(len, encoded), np.int64)
        whole = texts_of(b"".join(encoded), sizes, bytes)
        self.longest = int(sizes.max())
        self._size = len(texts)
        self._texts = column_of(texts)
        lengths, ranks = np.unique(sizes, return_inverse=True)
        self._chains = _Chains(whole, lengths, ranks)
        self._is_sieved = len(texts) <= _MOST_SIEVED
        self._sieve = _sieve_tables(encoded) if self._is_sieved else None
        self._lengths = len(lengths)
        self._group_size = -(-len(lengths) // _GROUPS)
        self._are_grouped = self._group_size > 1
        words, groups = self._chains.entries["first"], ranks // self._group_size
        prefixes = _prefix_lengths(whole.data, sizes)
        tiers = np.searchsorted(prefixes, sizes, "right") - 1
        self._filters = tuple(
            _Filter(prefix, words[tiers == tier], groups[tiers == tier])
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
        # Bytes past the window's end affect only the tests for patterns that are too long for it.
        if static(self._is_sieved) and not sieve(view.address, self._sieve, _SIEVE_DEPTH):
            return
        hit = np.uint32(0)
        probes = [each.probe(view.address) for each in self._filters]
        for passes, _ in probes:
            hit |= passes
        if rarely(hit & 1):
            groups = np.uint64(0)
            for place, (passes, word) in enumerate(probes):
                groups |= at(self._filters[place].groups, word) & np.uint64(-np.int64(passes & 1))
            for rank in self._ranks_in(groups):
                yield from self._chains.matching(view.address, view.size, rank)

    def _ranks_in(self, groups: Any) -> Iterator[Any]:
        while groups:
            group: Any = np.int64(trailing_zeros(groups))
            groups &= groups - 1
            if static(self._are_grouped):
                yield from range(group * self._group_size, min((group + 1) * self._group_size, self._lengths))
            else:
                yield group


def _sieve_tables(texts: Sequence[bytes]) -> NDArray[np.uint8]:
    """A class lets through any mixture of its patterns' bytes, so it is given patterns that are alike."""
    tables = np.zeros((_SIEVE_DEPTH, 2, 16), np.uint8)
    prefixes = sorted({text[:_SIEVE_DEPTH] for text in texts}, key=lambda prefix: (len(prefix), prefix))
    for place, prefix in enumerate(prefixes):
        bit = 1 << place * _SIEVE_CLASSES // len(prefixes)
        for (low, high), byte in zip(tables, prefix, strict=False):
            low[byte % 16] |= bit
            high[byte // 16] |= bit
        tables[len(prefix) :] |= bit
    return tables.ravel()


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


class _Filter:
    """For the patterns that are hashed on one length of prefix. Each sets two bits of one word."""

    def __init__(self, prefix: int, words: Hashes, groups: NDArray[np.int64]) -> None:
        """From each pattern's first eight bytes and its group of lengths."""
        # The factors are shifted left, so that the bytes after the prefix drop out of the products.
        kept = min(prefix, 4), max(prefix - 4, 0)
        self.factors = [np.uint32((f << 32 - 8 * n) % 2**32) for f, n in zip(_FACTORS, kept, strict=True)]
        size = int(np.clip((len(words) * _WORDS_PER_PREFIX - 1).bit_length(), *_FILTER_WORDS))
        self.shift = np.uint32(32 - 10 - size)
        word, one, other = self.places(words.astype(np.uint32), (words >> 32).astype(np.uint32))
        self.bits = np.zeros(1 << size, np.uint32)
        self.groups = np.zeros(1 << size, np.uint64)  # of the patterns in each word of bits
        np.bitwise_or.at(self.bits, word, np.uint32(1) << one | np.uint32(1) << other)
        np.bitwise_or.at(self.groups, word, np.uint64(1) << groups.view(np.uint64))

    def places(self, low: Any, high: Any) -> tuple[Any, Any, Any]:
        """A prefix's word and its two bits. This runs in NumPy as well as compiled."""
        top = low * self.factors[0] + high * self.factors[1] >> (self.shift & 31)
        return np.int32(top >> 10), top >> 5 & 31, top & 31

    def probe(self, address: Any) -> tuple[Any, Any]:
        """A number that is odd if a pattern may start here, and the word that says so."""
        word, one, other = self.places(load(address, np.uint32), load(address + 4, np.uint32))
        bits = at(self.bits, word)
        return bits >> one & bits >> other, word


class _Chains:
    """A hash table of whole patterns. A bucket is a chain of their indexes, ascending, that ends in -1."""

    def __init__(self, whole: Texts, lengths: NDArray[np.int64], ranks: NDArray[np.int64]) -> None:
        starts, sizes = whole.offsets[:-1], lengths[ranks]
        self.whole = whole
        self.shapes = np.zeros(len(lengths), [("length", "i8"), ("first", "u8"), ("second", "u8")])
        self.shapes["length"] = lengths
        self.entries = np.zeros(
            len(ranks), [("first", "u8"), ("second", "u8"), ("rank", "i4"), ("next", "i4")]
        )
        self.entries["rank"] = ranks
        ones = np.full(_HEAD, 255, np.uint8)
        for name, skip in ("first", 0), ("second", 8):
            self.shapes[name] = leading_words(ones, np.zeros_like(lengths), np.maximum(lengths - skip, 0))
            within = np.minimum(sizes, skip)
            self.entries[name] = leading_words(whole.data, starts + within, sizes - within)
        hashes = _hash_head(self.entries["first"], self.entries["second"], ranks.view(np.uint64))
        hashes += np.where(sizes > _HEAD, hash_texts(whole.data, whole.offsets), np.uint64(0))

        bits = (len(ranks) - 1).bit_length() + 3
        self.shift = np.uint64(64 - bits)
        buckets = (hashes >> self.shift).view(np.int64)
        order = np.argsort(buckets, kind="stable")
        follows = buckets[order[1:]] == buckets[order[:-1]]
        self.entries["next"][order] = np.append(np.where(follows, order[1:], -1), -1)
        self.heads = np.full(1 << bits, -1, np.int32)
        firsts = order[np.append(True, ~follows)]
        self.heads[buckets[firsts]] = firsts

    def matching(self, address: Any, room: Any, rank: Any) -> Iterator[int]:
        """The patterns at an address that have the length of this rank."""
        shape = at(self.shapes, rank)
        length = shape["length"]
        if length > room:
            return
        first = load(address, np.uint64) & shape["first"]
        second = load(address + 8, np.uint64) & shape["second"]
        hashed = _hash_head(first, second, np.uint64(rank))
        if length > _HEAD:
            hashed += hash_text(address, length)
        index = at(self.heads, np.int64(hashed >> (self.shift & 63)))
        while index >= 0:
            entry = at(self.entries, index)
            if (entry["first"] == first) & (entry["second"] == second) & (entry["rank"] == np.int32(rank)):
                start = address_of(self.whole.data, at(self.whole.offsets, index))
                if length <= _HEAD or Bytes(start, length) == Bytes(address, length):
                    yield int(index)
            index = entry["next"]


def _hash_head(first: Any, second: Any, rank: Any) -> Any:
    return hash_pair(second + rank, hash_word(first))
