"""Turns a failed check into the exception that Python would have raised."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.operations import fit
from fanfold.compiler.types import Number

_CONVERSIONS: dict[str, Callable[[object], object]] = {"": lambda x: x, "s": str, "r": repr, "a": ascii}


def exception_for(failure: ir.Failure, numbers: Sequence[Number]) -> BaseException:
    """The exception, given the values of the check's operands."""
    if not failure.message:
        return failure.exception()
    remaining = iter(numbers)
    pieces = (part if isinstance(part, str) else _show(part, next(remaining)) for part in failure.message)
    return failure.exception("".join(pieces))


def _show(field: ir.Field, number: Number) -> str:
    layout = field.layout
    number = fit(number, layout.type)
    shown = _CONVERSIONS[field.conversion](number if layout.weak else layout.type.dtype.type(number))
    try:
        return format(shown, field.spec)
    except (ValueError, OverflowError):
        # A join may have made a float of what Python would format as an int. The failure matters more.
        return str(shown)
