"""Turns a failed check into the exception that Python would have raised."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.operations import fit
from fanfold.compiler.types import Number, ScalarLayout, TextLayout

SHOWN_BYTES = 300

_CONVERSIONS: dict[str, Callable[[object], object]] = {"": lambda x: x, "s": str, "r": repr, "a": ascii}


def exception_for(
    failure: ir.Failure, numbers: Sequence[Number], read: Callable[[int, int], bytes] = ctypes.string_at
) -> BaseException:
    """The exception, given the values of the check's operands, and a way to read bytes at an address."""
    if not failure.message:
        return failure.exception()
    remaining = iter(numbers)
    pieces = []
    for part in failure.message:
        if isinstance(part, str):
            pieces.append(part)
        elif isinstance(part.layout, TextLayout):
            address, size = int(next(remaining)), int(next(remaining))
            data = read(address, min(size, SHOWN_BYTES)) if size > 0 else b""
            pieces.append(_show_text(part, part.layout, data) + "..." * (size > SHOWN_BYTES))
        else:
            pieces.append(_show_number(part, part.layout, next(remaining)))
    return failure.exception("".join(pieces))


def _show_text(field: ir.Field, layout: TextLayout, data: bytes) -> str:
    # A str is valid, but for a character that the cut may have split.
    return _show(field, data.decode(errors="ignore") if layout.cls is str else data)


def _show_number(field: ir.Field, layout: ScalarLayout, number: Number) -> str:
    number = fit(number, layout.type)
    return _show(field, number if layout.weak else layout.type.dtype.type(number))


def _show(field: ir.Field, value: object) -> str:
    shown = _CONVERSIONS[field.conversion](value)
    try:
        return format(shown, field.spec)
    except (ValueError, TypeError, OverflowError):
        # A join may have made a float of what Python would format as an int. The failure matters more.
        return str(shown)
