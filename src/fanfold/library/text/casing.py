"""`lower`, `upper` and `casefold`. Text that they leave as it is, is not copied."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import rarely
from fanfold.library.text import utf8
from fanfold.library.text.building import Builder
from fanfold.library.text.scanning import (
    EACH_BYTE,
    NON_ASCII,
    TOP_BITS,
    Ranges,
    any_in,
    is_ascii,
    lowest,
    word_at,
)
from fanfold.library.text.unicode import CASED, IGNORABLE, SIGMA, TABLES

_MOST_GROWTH = 3  # a character's replacement has at most this many times its bytes
_FINAL_SIGMA = np.uint64(int.from_bytes("\N{GREEK SMALL LETTER FINAL SIGMA}".encode(), "little") | 2 << 56)


def change_case(text: Any, letters: Ranges, mapping: str) -> Any:
    """`letters` are the ASCII ones that change, and `mapping` names the table for the rest."""
    if not any_in(text, letters + NON_ASCII if isinstance(text, str) else letters):
        return text
    if isinstance(text, str) and rarely(not is_ascii(text)):
        return _change_any(text, letters, mapping)
    built = Builder(text.size)
    while built.size < text.size:
        built.add_word(_flip(word_at(text.address + built.size), letters), 8)
    built.size = text.size
    return built.finish(type(text))


def _flip(word: Any, letters: Ranges) -> Any:
    first, last = letters[0]
    low = word & ~TOP_BITS
    is_letter = (low + EACH_BYTE * (0x80 - first)) & ~(low + EACH_BYTE * (0x7F - last)) & ~word & TOP_BITS
    return word ^ is_letter >> 2


def _change_any(text: Any, letters: Ranges, mapping: str) -> Any:
    built, here = Builder(_MOST_GROWTH * text.size), text.address
    while here < text.end:
        word = word_at(here)
        size = written = min(lowest(word & TOP_BITS) >> 3, text.end - here)
        word = _flip(word, letters)
        if size == 0:
            code = utf8.code_point_at(here)
            size = written = utf8.size_at(here)
            replacement = getattr(TABLES, mapping).of(code)
            if mapping == "to_lower" and code == SIGMA and _ends_word(text, here):
                replacement = _FINAL_SIGMA
            if replacement != 0:
                word, written = replacement, np.int64(replacement >> 56)
        built.add_word(word, written)
        here = here + size
    return built.finish(type(text))


def _ends_word(text: Any, sigma: Any) -> Any:
    before = after = IGNORABLE
    here = sigma
    while (before == IGNORABLE) & (here > text.address):
        here = utf8.previous(here)
        before = int(TABLES.sigma_contexts.of(utf8.code_point_at(here)))
    here = sigma + 2
    while (after == IGNORABLE) & (here < text.end):
        after = int(TABLES.sigma_contexts.of(utf8.code_point_at(here)))
        here = here + utf8.size_at(here)
    return (before == CASED) & (after != CASED)
