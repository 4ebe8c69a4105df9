"""`stream.native`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from fanfold.checks import positive_integer
from fanfold.devices.selection import On
from fanfold.errors import ArgumentError, InputError
from fanfold.stream.bolts.kernels.engine import Engine
from fanfold.stream.bolts.kernels.native.signature import Parameter, Signature, signature_in

Language: TypeAlias = Literal["cuda", "ptx", "opencl"]
Size: TypeAlias = int | Callable[[Any], int]

MOST = 1 << 28  # of a tuple's threads, outputs, and elements in one


def native(
    source: str,
    function: str,
    *,
    language: Language,
    threads: Size = 1,
    emits: Size = 1,
    length: Size | None = None,
) -> Native:
    """A function of one tuple that is written for a GPU, to give to `stream.kernel`.

    Args:
        source: The text that defines it.
        function: Its name or, for PTX, its declaration in C.
        language: "cuda" for CUDA C++, "ptx" or "opencl".
        threads: How many call it for each tuple: a number, or a function of the tuple.
        emits: How many outputs a tuple has, or at most has if the function returns their number. Likewise.
        length: The elements of an output that is declared as a pointer, if it is an array. Likewise.
    """
    if not isinstance(source, str) or not isinstance(function, str):
        raise ArgumentError("stream.native takes the source's text and the function's name, as strings.")
    if language not in ("cuda", "ptx", "opencl"):
        raise InputError(f'language= is "cuda", "ptx" or "opencl", not {language!r}.')
    if language == "ptx" and "(" not in function:
        raise InputError(f'PTX has no types to read, so declare the function in C: "void {function}(...)".')
    signature = signature_in(function) if "(" in function else signature_in(source, re.escape(function))
    for name, size in ("threads=", threads), ("emits=", emits), ("length=", 1 if length is None else length):
        if not callable(size):
            positive_integer(size, name, MOST)
    return Native(source, signature, language, threads, emits, length)


@dataclass(frozen=True)
class Native:
    source: str = field(repr=False)
    signature: Signature
    language: Language
    threads: Size
    emits: Size
    length: Size | None

    def fields(self, params: Mapping[str, Any]) -> list[Parameter]:
        return [each for each in self.signature.inputs if each.name not in params]

    def check(self, params: Mapping[str, Any]) -> None:
        name, inputs = self.signature.name, [each.name for each in self.signature.inputs]
        if unknown := params.keys() - inputs:
            raise ArgumentError(f"{name}() has no input {unknown.pop()!r}: it has {inputs}.")
        if not self.fields(params):
            raise ArgumentError(f"{name}() has no parameter left for the tuple.")

    def open(self, params: Mapping[str, Any], on: On) -> Engine:
        from fanfold.stream.bolts.kernels.native.launching import Launcher  # which loads the GPU's runtime

        return Launcher(self, params, on)
