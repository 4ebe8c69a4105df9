"""One hash, written twice: for a key in compiled code, and for a whole column in NumPy.

It is a sum with a term for each word, so NumPy needs no loop however long a key is. Its high bits are best.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import load

Hashes = NDArray[np.uint64]

_WORD = 8
_ONES = np.uint64(2**64 - 1)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xD6E8FEB86659FD93)  # the first word's factor
_STEP = np.uint64(0x94D049BB133111EA)  # even, so that every word's factor is odd


def hash_word(word: Any, factor: Any = _FIRST) -> Any:
    """Of an np.uint64, or of an array of them."""
    spread = word * _SPREAD
    return (spread ^ spread >> 32) * factor


def hash_pair(first: Any, second: Any) -> Any:
    """Of two hashes, or of two arrays of them."""
    return hash_word(first, _SPREAD) + second


def _low_bytes(word: Any, count: Any) -> Any:
    half = count * 4  # the whole shift may be by 64
    return word & ~(_ONES << half << half)


def hash_text(address: Any, size: Any) -> Any:
    total, factor = np.uint64(size) * _STEP, _FIRST
    while size > _WORD:
        total += hash_word(load(address, np.uint64), factor)
        address, size, factor = address + _WORD, size - _WORD, factor + _STEP
    return total + hash_word(_low_bytes(load(address, np.uint64), np.uint64(size) & 15), factor)


def leading_words(data: NDArray[np.uint8], starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> Hashes:
    """Plain Python: the first eight bytes of each text, with zeros after its end."""
    roomy = np.concatenate([data, np.zeros(_WORD, np.uint8)])
    at_every_byte: Hashes = np.ndarray(len(data) + 1, "<u8", roomy, strides=(1,))
    words: Hashes = _low_bytes(at_every_byte[starts], np.minimum(sizes, _WORD).astype(np.uint64))
    return words


def hash_texts(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Hashes:
    """Plain Python: `hash_text` of the bytes between each offset and the next."""
    sizes = np.diff(offsets)
    counts = np.maximum(-(-sizes // _WORD), 1)
    firsts = np.cumsum(counts) - counts
    places = np.arange(counts.sum()) - np.repeat(firsts, counts)
    starts = np.repeat(offsets[:-1], counts) + places * _WORD
    words = leading_words(data, starts, np.repeat(offsets[1:], counts) - starts)
    terms = hash_word(words, places.view(np.uint64) * _STEP + _FIRST)
    hashes: Hashes = np.add.reduceat(terms, firsts) + sizes.view(np.uint64) * _STEP
    return hashes
