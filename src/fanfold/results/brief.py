"""Any value in a few characters, for a table's cell or a `repr`."""

from __future__ import annotations

import datetime
import itertools
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

DIGITS = 7
_ITEMS = 5
_CHARACTERS = 60
_DEPTH = 3


def brief(value: Any, depth: int = _DEPTH, *, exact: bool = False) -> str:
    """Whatever is long or deep is cut, and floats are rounded unless `exact`."""

    def inner(item: Any) -> str:
        return brief(item, depth - 1, exact=exact)

    def listed(items: Iterable[Any], show: Callable[[Any], str] = inner) -> str:
        shown = list(map(show, itertools.islice(items, _ITEMS if depth > 0 else 0)))
        rest = len(value) - len(shown)
        return ", ".join(shown + [f"... {rest:,} more"] * (rest > 0))

    match value:
        case _ if hasattr(type(value), "_brief"):
            return str(value._brief())
        case float() | np.floating():
            return str(value) if exact else rounded(value)
        case np.integer() | np.bool_():
            return str(value)
        case int() if value.bit_length() > 128:
            return f"<an integer of {value.bit_length():,} bits>"
        case str() | bytes():
            return f"{value[:_CHARACTERS]!r}{'...' * (len(value) > _CHARACTERS)}"
        case datetime.date() | datetime.time() | datetime.timedelta():
            return str(value)
        case np.ndarray() if value.ndim != 1:
            return f"<{value.dtype} array of shape {value.shape}>"
        case list() | np.ndarray():
            return f"[{listed(value)}]"
        case tuple():
            return f"({listed(value)}{',' * (len(value) == 1)})"
        case Mapping():
            return f"{{{listed(value.items(), lambda pair: ': '.join(map(inner, pair)))}}}"
    text = " ".join(repr(value).split())
    return text if len(text) <= 2 * _CHARACTERS else f"{text[: 2 * _CHARACTERS]}..."


def cut_repr(value: Any, characters: int = 200) -> str:
    """For a message about a user's value. Unlike `repr`, it does not raise."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = characters
    try:
        return short.repr(value)
    except ValueError:  # Python refuses to spell an integer of thousands of digits
        return brief(value) if isinstance(value, int) else f"<a {type(value).__name__} that cannot be shown>"


def rounded(number: Any, digits: int = DIGITS) -> str:
    """A large number keeps two decimals, as it may well be money."""
    if 10 ** (digits - 2) <= abs(number := float(number)) < 1e13:
        return f"{number:.2f}".rstrip("0").rstrip(".")
    return f"{number:.{digits}g}"


def call(function: str, *arguments: Any, **options: Any) -> str:
    """A call of one of fanfold's functions as the user wrote it. Options that are None are left out."""
    named = [f"{name}={brief(option)}" for name, option in options.items() if option is not None]
    return f"ff.{function}({', '.join([*map(brief, arguments), *named])})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
