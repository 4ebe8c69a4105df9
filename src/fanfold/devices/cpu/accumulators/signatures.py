"""A dictionary's keys as a fixed number of 64-bit words, and the hash of those.

An integer is one word, and a text is two. A short text is its own bytes, then zeros, then its size plus
one. A long one is a hash and its size, so its bytes have to be compared as well.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.text import load_word_pairs, pointer_to
from fanfold.devices.cpu.codegen.words import Word

SHORT_TEXT = 15
GOLDEN_RATIO = 0x9E3779B97F4A7C15
_PI = 0x243F6A8885A308D3
_TAG_SHIFT = 56
_LONG_TAG = 0xFF << _TAG_SHIFT
_MASKS = "short_text_masks"


def has_long_text(dictionary: ir.Dictionary, key: Sequence[Word]) -> Word:
    return functools.reduce(operator.or_, (key[place + 1] for place in dictionary.texts)).gt(SHORT_TEXT)


def quick_signature(dictionary: ir.Dictionary, key: Sequence[Word]) -> list[Word]:
    """Of a key whose texts are all short."""
    words = list(key)
    for place in dictionary.texts:
        words[place : place + 2] = _short_text(*key[place : place + 2])
    return words


def quick_signatures(gang: Gang, dictionary: ir.Dictionary, key: Sequence[Word]) -> list[Word]:
    """The same for each lane. A key with a long text gets one that no key has."""
    words = list(key)
    for place in dictionary.texts:
        address, size = key[place : place + 2]
        low, high = load_word_pairs(gang, address)
        size = size.broadcast(gang.width)
        is_split, kept = size.gt(7), ~(size.like(-1) << (size << 3 & 63))
        tag = (size + 1).intrinsic("umin", SHORT_TEXT + 2) << _TAG_SHIFT
        words[place : place + 2] = is_split.select(low, low & kept), is_split.select(high & kept | tag, tag)
    return words


def signature(dictionary: ir.Dictionary, key: Sequence[Word]) -> list[Word]:
    words = list(key)
    for place in dictionary.texts:
        words[place : place + 2] = _any_text(*key[place : place + 2])
    return words


def hash_of(words: Sequence[Word], multiplier: Word) -> Word:
    """Only its high bits are good. The golden ratio spreads a run of integers with no collision at all."""
    state = words[0] * multiplier if words else multiplier
    for word in words[1:]:
        state = (state.intrinsic("fshl", state, 32) ^ word) * multiplier
    return state


def next_multiplier(multiplier: Word) -> Word:
    return _mix(multiplier, multiplier.like(_PI)) | 1


def _short_text(address: Word, size: Word) -> list[Word]:
    masks, text = _masks(address.code), pointer_to(address)
    low, high, tag = (masks.slot(row * (SHORT_TEXT + 1)).slot(size).load("i64") for row in range(3))
    return [text.load("i64", aligned=False) & low, text.slot(1).load("i64", aligned=False) & high | tag]


def _masks(code: Function) -> Word:
    """For each size: the mask of the first word, that of the second, and the tag."""
    sizes = range(SHORT_TEXT + 1)
    numbers = [(1 << 8 * size) - 1 >> shift for shift in (0, 64) for size in sizes]
    numbers += [size + 1 << _TAG_SHIFT for size in sizes]
    items = ", ".join(str(code.constant("i64", number)) for number in numbers)
    code.module.globals[_MASKS] = f"@{_MASKS} = private constant [{len(numbers)} x i64] [{items}], align 64"
    return Word(code, "ptr", 0, f"@{_MASKS}")


def _any_text(address: Word, size: Word) -> list[Word]:
    code = address.code
    variables = [code.variable("i64") for _ in range(2)]

    def assign(words: Sequence[Word]) -> None:
        for variable, word in zip(variables, words, strict=True):
            variable.set(word)

    code.either(
        size.le(SHORT_TEXT),
        lambda: assign(_short_text(address, size)),
        lambda: assign([_long_hash(pointer_to(address), size), size | _LONG_TAG]),
    )
    return [variable.get() for variable in variables]


def _long_hash(text: Word, size: Word) -> Word:
    """Takes sixteen bytes at a time. The last sixteen may overlap those before."""
    code = text.code
    state = code.holding(size.like(_PI))

    def absorb(offset: Word) -> None:
        first, second = (text.at(offset).slot(half).load("i64", aligned=False) for half in range(2))
        state.set(_mix(first ^ GOLDEN_RATIO, second ^ state.get()))

    absorb(size - 16)
    absorb(size.like(0))
    with code.counting(size - 32, 16) as offset:
        absorb(offset + 16)
    return state.get()


def _mix(a: Word, b: Word) -> Word:
    product = a.resize("i128", signed=False) * b.resize("i128", signed=False)
    return product.resize("i64") ^ (product >> 64).resize("i64")
