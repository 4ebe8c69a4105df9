"""White space, as `split` and `strip` see it, and stripping."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.addresses import address_of, load
from fanfold.compiler.intrinsics import is_constant, rarely
from fanfold.library.text import utf8
from fanfold.library.text.comparing import encoded
from fanfold.library.text.scanning import NO_BITS, NON_ASCII, ONE, Marks, byte_at, low_bits, lowest, window
from fanfold.library.text.searching import find

BYTES_SPACES = ((9, 13), (32, 32))
STR_SPACES = ((9, 13), (28, 32))
EVERY_BYTE = bytes(range(256))
_WIDE_SPACE_LEADS = ((0xC2, 0xC2), (0xE1, 0xE3))


def is_ascii_space(byte: Any) -> Any:
    return (byte == 32) | (np.uint64(byte - 9) <= 4)


def is_wide_space(code: Any) -> Any:
    """The spaces beyond ASCII are few, and Unicode no longer adds to them, so they need no table."""
    found = (np.uint64(code - 0x2000) <= 10) | (code | 1 == 0x2029)
    for space in (0x85, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000):
        found = found | (code == space)
    return found


class WordEdges(Marks):
    """Marks where each word starts and where it stops."""

    def __init__(self, text: Any) -> None:
        Marks.__init__(self, text)
        self.is_str = isinstance(text, str)
        self.inside = NO_BITS  # 1 if the byte before the next window belongs to a word
        self.letters = NO_BITS  # the bytes of this window that do

    def mask(self) -> Any:
        letters = ~window(self.base, STR_SPACES if self.is_str else BYTES_SPACES) & low_bits(
            self.end - self.base
        )
        if self.is_str and rarely(window(self.base, NON_ASCII) & letters != 0):
            letters = letters & ~self._wide_spaces(letters)
        edges = letters ^ (letters << 1 | self.inside)
        self.letters, self.inside = letters, letters >> 63
        return edges

    def _wide_spaces(self, letters: Any) -> Any:
        continuations = window(self.base, utf8.CONTINUATION)
        starts = ONE ^ self.inside  # a space may have begun in the last window
        leads = window(self.base, _WIDE_SPACE_LEADS) & letters
        spaces = NO_BITS
        while leads != 0:
            if is_wide_space(utf8.code_point_at(self.base + lowest(leads))):
                spaces = spaces | leads & -leads
            leads = leads & (leads - ONE)
        # Adding a bit to the start of a run of continuation bytes clears the run.
        return spaces | continuations & ~(continuations + (spaces << 1 | starts))


def _is_bytewise(text: Any, characters: Any) -> bool:
    return isinstance(text, bytes) or (
        characters is not None and is_constant(characters) and characters.isascii()
    )


def is_among(text: Any, characters: Any, start: Any, stop: Any) -> Any:
    """Whether the text's character between two addresses is one of these, or a space if they are None."""
    byte = byte_at(start)
    if characters is None:
        if isinstance(text, bytes):
            return is_ascii_space(byte)
        if rarely(byte >= 0x80):
            return is_wide_space(utf8.code_point_at(start))
        return (np.uint64(byte - 28) <= 4) | (np.uint64(byte - 9) <= 4)
    if is_constant(characters) and _is_bytewise(text, characters):
        members = encoded(characters)
        others = EVERY_BYTE.translate(None, members)
        table = bytes.maketrans(
            members + others, bytes(len(members)).replace(b"\0", b"\1") + bytes(len(others))
        )
        return load(address_of(table, byte)) != 0
    return find(text.between(start, stop), characters.address, characters.end) >= 0


def strip_left(text: Any, characters: Any) -> Any:
    start = text.address
    while start < text.end:
        stop = start + (1 if _is_bytewise(text, characters) else utf8.size_at(start))
        if not is_among(text, characters, start, stop):
            break
        start = stop
    return text.between(start, text.end)


def strip_right(text: Any, characters: Any, wanted: bool = True) -> Any:
    """With `wanted=False`, it strips what is not among the characters."""
    stop = text.end
    while stop > text.address:
        start = stop - 1 if _is_bytewise(text, characters) else utf8.previous(stop)
        if is_among(text, characters, start, stop) != wanted:
            break
        stop = start
    return text.between(text.address, stop)
