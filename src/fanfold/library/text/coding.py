"""`decode` and `encode`, for UTF-8 and ASCII. Valid text is checked, and not copied."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import is_constant, rarely
from fanfold.errors import CompileError
from fanfold.library.text import utf8
from fanfold.library.text.building import Builder
from fanfold.library.text.scanning import NON_ASCII, ByteMarks, byte_at, is_ascii

_REPLACEMENT = np.uint64(int.from_bytes("\N{REPLACEMENT CHARACTER}".encode(), "little"))


class _WithMessage(UnicodeError):
    """Python's two errors are made of five arguments, and a failed check gives only a message."""

    def __init__(self, message: str) -> None:
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


class DecodeError(_WithMessage, UnicodeDecodeError):
    pass


class EncodeError(_WithMessage, UnicodeEncodeError):
    pass


def _is_utf8(encoding: Any, errors: Any) -> bool:
    if not (is_constant(errors) and errors in ("strict", "replace", "ignore")):
        raise CompileError('in a compiled mapper, errors can be "strict", "replace" or "ignore".')
    name = encoding.lower().replace("-", "").replace("_", "") if is_constant(encoding) else ""
    if name not in ("utf8", "ascii", "usascii"):
        raise CompileError('in a compiled mapper, the encoding can be "utf-8" or "ascii".')
    return name == "utf8"


def _first_fault(text: Any, start: Any, is_utf8: bool) -> tuple[Any, Any]:
    if is_utf8:
        return utf8.first_fault(start, text.end)
    place = min(ByteMarks(text.between(start, text.end), NON_ASCII).take(), text.end)
    return place, np.int64(0) if place == text.end else utf8.size_at(place) if isinstance(
        text, str
    ) else np.int64(1)


def recode(text: Any, cls: Any, encoding: Any, errors: Any) -> Any:
    """The text as the other class."""
    is_utf8, is_encoding = _is_utf8(encoding, errors), isinstance(text, str)
    if not (is_utf8 and is_encoding) and rarely(not is_ascii(text)):
        place, size = _first_fault(text, text.address, is_utf8)
        if size != 0:
            if errors != "strict":
                return _repaired(text, cls, is_utf8, errors == "replace")
            _refuse(text, place, is_utf8)
    return cls(text.address, text.size)


def _refuse(text: Any, place: Any, is_utf8: bool) -> None:
    where = f"in position {int(place - text.address)} of {text!r}"
    if isinstance(text, str):
        raise EncodeError(f"'ascii' codec can't encode the character {where}")
    codec = "utf-8" if is_utf8 else "ascii"
    raise DecodeError(f"{codec!r} codec can't decode byte {int(byte_at(place)):#x} {where}")


def _repaired(text: Any, cls: Any, is_utf8: bool, replaces: bool) -> Any:
    mark, mark_size = (np.uint64(ord("?")), 1) if isinstance(text, str) else (_REPLACEMENT, 3)
    built, here = Builder(text.size * mark_size), text.address
    while here < text.end:
        place, size = _first_fault(text, here, is_utf8)
        built.add(here, place - here)
        if replaces and size != 0:
            built.add_word(mark, mark_size)
        here = place + size
    return built.finish(cls)
