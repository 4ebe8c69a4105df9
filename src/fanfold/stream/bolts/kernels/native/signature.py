"""A C function's declaration, which says all that the wrapper needs to know of it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fanfold.errors import InputError

THREAD, THREADS, LENGTH = "thread", "threads", "_length"

_INTEGERS = {"char": 1, "short": 2, "short int": 2, "int": 4, "long": 8, "long int": 8, "long long": 8}
_DTYPES = {
    **{f"{sign}{name}": f"i{size}" for name, size in _INTEGERS.items() for sign in ("", "signed ")},
    **{f"{sign}{name}": f"u{size}" for name, size in _INTEGERS.items() for sign in ("u", "unsigned ")},
    "unsigned": "u4",
    "size_t": "u8",
    "float": "f4",
    "double": "f8",
}
_HINTS = {"const", "restrict", "__restrict", "__restrict__", "global", "__global"}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PARAMETER = re.compile(r"([\w\s*]+[\s*])([A-Za-z_]\w*)\s*((?:\[\s*[1-9]\d*\s*\]\s*)*)", re.ASCII)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # of a number or an element, as it was written
    is_array: bool
    is_output: bool
    shape: tuple[int, ...] | None  # of an array that was declared with one

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_DTYPES[self.type])


@dataclass(frozen=True)
class Signature:
    name: str
    counts: bool  # it returns how many tuples it emits
    parameters: tuple[Parameter, ...]

    @property
    def outputs(self) -> list[Parameter]:
        return [each for each in self.parameters if each.is_output]

    @property
    def inputs(self) -> list[Parameter]:
        """Params and the tuple's fields. The wrapper fills in the others."""
        given = {THREAD, THREADS, *(each.name + LENGTH for each in self.parameters if each.is_array)}
        return [each for each in self.parameters if not each.is_output and each.name not in given]


def signature_in(source: str, name: str = r"\w+") -> Signature:
    found = re.search(rf"\b(int|void)\s+({name})\s*\(([^()]*)\)", _COMMENT.sub(" ", source), re.ASCII)
    if found is None:
        wanted = name if name.isidentifier() else "name"
        raise InputError(
            f"there is no `void {wanted}(...)` or `int {wanted}(...)` in {source.strip()[:60]!r}."
        )
    signature = Signature(found[2], found[1] == "int", tuple(map(_parameter, found[3].split(","))))
    if not signature.outputs:
        raise InputError(
            f"{signature.name}() has no output: that is a pointer or an array that is not const."
        )
    return signature


def _parameter(text: str) -> Parameter:
    found = _PARAMETER.fullmatch(text := " ".join(text.split()))
    words = found[1].replace("*", " ").split() if found else []
    type = " ".join(word for word in words if word not in _HINTS)
    if found is None or type not in _DTYPES or found[1].count("*") + bool(found[3]) > 1:
        raise InputError(
            f"cannot pass {text!r}. A parameter is one of C's own integers or floats, a pointer to those, or "
            "an array of them with its sizes in digits."
        )
    shape = tuple(map(int, re.findall(r"\d+", found[3]))) or None
    is_array = "*" in found[1] or shape is not None
    return Parameter(
        found[2], type, is_array, is_array and "const" not in text.partition("*")[0].split(), shape
    )
