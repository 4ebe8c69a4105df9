"""Unicode's properties and case mappings, as the running Python has them.

Each table is made by plain Python when a kernel first reads that attribute of `TABLES`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at

SIGMA = 0x3A3
_CODE_POINTS = 0x110000
_CASED_PLANES = 0x20000  # no later plane has letters with case, or decimal digits
_TAGS = range(0xE0000, 0xE1000)  # the only later characters that casing skips over
_SHIFT = 8
_BLOCK = 1 << _SHIFT


class Table(NamedTuple):
    """A small number for each code point. Blocks that are alike are stored once."""

    blocks: NDArray[np.uint8]
    values: NDArray[Any]

    def of(self, code: Any) -> Any:
        block = np.int64(at(self.blocks, min(code >> _SHIFT, len(self.blocks) - 1)))
        return at(self.values, block << _SHIFT | code & (_BLOCK - 1))


class CaseMapping(NamedTuple):
    numbers: Table  # of each character's replacement; 0 if it has none
    replacements: NDArray[np.uint64]  # UTF-8, with its size in the top byte

    def of(self, code: Any) -> Any:
        return at(self.replacements, np.int64(self.numbers.of(code)))


def _table(values: NDArray[Any]) -> Table:
    """The values stop at the end of a block. All later code points have zero."""
    numbers: dict[bytes, int] = {}
    rows = [row.tobytes() for row in values.reshape(-1, _BLOCK)] + [bytes(_BLOCK * values.itemsize)]
    blocks = [numbers.setdefault(row, len(numbers)) for row in rows]
    while len(blocks) > 1 and blocks[-2] == blocks[-1]:
        blocks.pop()
    return Table(np.array(blocks, np.uint8), np.frombuffer(b"".join(numbers), values.dtype))


def _characters(count: int = _CODE_POINTS) -> NDArray[np.str_]:
    return np.arange(count, dtype=np.uint32).view("U1")


def _joined(codes: NDArray[Any]) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _where(test: Callable[[str], bool], prefix: str = "") -> Table:
    """For the tests that NumPy lacks. Unassigned and private planes fail them all."""
    values = np.zeros(_CODE_POINTS, np.bool_)
    for codes in (np.arange(0x40000), np.array(_TAGS)):
        characters = _joined(codes)
        values[codes] = list(map(test, map(prefix.__add__, characters) if prefix else characters))
    return _table(values)


def _mapping(convert: Callable[[str], str]) -> CaseMapping:
    characters = _joined(np.arange(_CASED_PLANES))
    numbers, replacements = np.zeros(_CASED_PLANES, np.uint16), [0]
    for first in range(0, _CASED_PLANES, _BLOCK):
        block = characters[first : first + _BLOCK]
        if convert(block) == block:
            continue
        for code, character in enumerate(block, first):
            if (converted := convert(character)) != character:
                data = converted.encode()
                numbers[code] = len(replacements)
                replacements.append(int.from_bytes(data, "little") | len(data) << 56)
    return CaseMapping(_table(numbers), np.array(replacements, np.uint64))


def _makes_sigma_final(before: str, codes: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether a sigma is final when it comes after some text and each of these characters."""
    probes = np.tile(np.array([*map(ord, before), 0, SIGMA, 0], np.uint32), (len(codes), 1))
    probes[:, -3] = np.where(codes == 0, 1, codes)
    lowered = np.frombuffer(_joined(probes).lower().encode("utf-32-le", "surrogatepass"), "<u4")
    is_final: NDArray[np.bool_] = lowered[np.flatnonzero(lowered == 0) - 1] == ord(
        "\N{GREEK SMALL LETTER FINAL SIGMA}"
    )
    return is_final


LOWER, UPPER, TITLE = 1, 2, 3  # in `cases`
CASED, IGNORABLE = 1, 2  # in `sigma_contexts`


class _Tables:
    alphabetic = cached_property(lambda _: _table(np.strings.isalpha(_characters())))
    alphanumeric = cached_property(lambda _: _table(np.strings.isalnum(_characters())))
    decimal = cached_property(lambda _: _table(np.strings.isdecimal(_characters())))
    digit = cached_property(lambda _: _table(np.strings.isdigit(_characters())))
    numeric = cached_property(lambda _: _table(np.strings.isnumeric(_characters())))
    printable = cached_property(lambda _: _where(str.isprintable))
    starts_identifier = cached_property(lambda _: _where(str.isidentifier))
    continues_identifier = cached_property(lambda _: _where(str.isidentifier, "a"))
    to_lower = cached_property(lambda _: _mapping(str.lower))
    to_upper = cached_property(lambda _: _mapping(str.upper))
    to_folded = cached_property(lambda _: _mapping(str.casefold))

    @cached_property
    def cases(self) -> Table:
        characters = _characters(_CASED_PLANES)
        tests = [test(characters) for test in (np.strings.islower, np.strings.isupper, np.strings.istitle)]
        return _table(np.select(tests, [LOWER, UPPER, TITLE]).astype(np.uint8))

    @cached_property
    def sigma_contexts(self) -> Table:
        """Python does not give these two properties, but its `lower` shows them."""
        codes = np.concatenate([np.arange(_CASED_PLANES), np.array(_TAGS)])
        values = np.zeros(_TAGS.stop, np.uint8)
        values[codes] = np.select(
            [_makes_sigma_final("", codes), _makes_sigma_final("A", codes)], [CASED, IGNORABLE]
        )
        return _table(values)

    @cached_property
    def zeros(self) -> NDArray[np.int32]:
        """Decimal digits come in runs from zero to nine."""
        return np.flatnonzero(np.strings.isdecimal(_characters(_CASED_PLANES)))[::10].astype(np.int32)


TABLES = _Tables()
