"""Compile errors: the user's line, a caret, the cause and a way out."""

from __future__ import annotations

import linecache
import os
import textwrap

from fanfold.compiler.ir import Location
from fanfold.errors import CompileError

PLAIN_DATA = "A compiled mapper can use numbers, arrays, tuples and lists."
_WAY_OUT = 'run this mapper as ordinary Python with on="python".'


class Refusal(Exception):
    """Raised anywhere in the front end; `compile_error` adds the place. `what` follows "cannot compile"."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(what, advice)
        self.what = what
        self.advice = advice


class BadCall(Refusal):
    """A call whose arguments do not fit the function. `what` is a whole clause."""


class NotUnrolled(Refusal):
    """What would compile if the loop around it were unrolled."""


class Misuse(Refusal):
    """A CompileError that the library raised. `what` is its whole message."""


def compile_error(refusal: Refusal, location: Location | None) -> CompileError:
    is_clause = isinstance(refusal, BadCall | Misuse)
    headline = refusal.what if is_clause else f"cannot compile {refusal.what}"
    lines = [headline]
    if location is not None:
        inside = "" if is_clause else f" in {_function_name(location)}"
        lines = [
            f"{os.path.basename(location.file)}:{location.line}: {headline}{inside}",
            *excerpt(location),
        ]
    if not is_clause:
        advice = f"{refusal.advice} Or {_WAY_OUT}" if refusal.advice else f"Rewrite it, or {_WAY_OUT}"
        lines += textwrap.wrap(advice, 100)
    return CompileError("\n".join(lines))


def _function_name(location: Location) -> str:
    anonymous = {
        "<lambda>": "a lambda",
        "<genexpr>": "a generator expression",
        "<listcomp>": "a list comprehension",
    }
    return anonymous.get(location.function, f"{location.function}()")


def excerpt(location: Location) -> list[str]:
    line = linecache.getline(location.file, location.line).rstrip()
    text = line.lstrip()
    if not text:
        return []
    if location.columns is None:
        return [f"    {text}"]
    # Columns count UTF-8 bytes.
    start, stop = (len(line.encode()[:column].decode(errors="ignore")) for column in location.columns)
    indent = len(line) - len(text)
    return [f"    {text}", " " * (4 + max(start - indent, 0)) + "^" * max(stop - max(start, indent), 1)]
