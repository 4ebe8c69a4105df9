"""C source, written a line at a time."""

from __future__ import annotations

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from fanfold.compiler.types import Number, Type

_INDENT = "    "
_LONGEST_NAME = 40


def c_type(type: Type) -> str:
    """Of a variable."""
    return str(type)


def stored_type(type: Type) -> str:
    """Of an element in memory."""
    return "u8" if type is Type.BOOL else str(type)


def literal(number: Number, type: Type) -> str:
    """An expression of exactly this type and value, which can stand beside any operator."""
    if type is Type.BOOL:
        return "true" if number else "false"
    if type.is_float:
        if not math.isfinite(number):
            return f"{type}_of_bits({int(type.dtype.type(number).view(f'u{type.bits // 8}')):#x}u)"
        # Only short decimals are exact. A compiler need not round the others correctly.
        text = repr(float(number)) if abs(number) < 1e6 and number * 64 % 1 == 0 else _hexadecimal(number)
        text += "f" if type is Type.F32 else ""
    elif number == type.low and type.bits >= 32 and type.is_signed:
        text = f"{literal(number + 1, type)} - 1"
    else:
        digits = f"{number:#x}" if number > 1 << 20 else str(number)
        text = {Type.I32: digits, Type.U32: f"{digits}u"}.get(type, f"({type}){digits}")
    return f"({text})" if number < 0 or text[0] == "-" else text


def _hexadecimal(number: Number) -> str:
    return re.sub(r"\.?0*p", "p", float(number).hex())


def identifier(hint: str) -> str:
    """As much of a user's name as is safe in C."""
    return "_".join(re.findall("[A-Za-z0-9]+", hint))[:_LONGEST_NAME].lstrip("0123456789_").rstrip("_")


class Code:
    """One source file. Every name that `name` gives ends in an underscore and a number; no other may."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.definitions: dict[str, None] = {}
        self._depth = 1
        self._names: Counter[str] = Counter()

    def name(self, hint: str) -> str:
        """A new name. The hint may be any text."""
        stem = identifier(hint) or "t"
        stem = stem if stem.islower() else stem.lower()  # the compilers' own macros are in capitals
        self._names[stem] += 1
        return f"{stem}_{self._names[stem]}"

    def line(self, text: str) -> None:
        """One or more lines."""
        self.lines += (_INDENT * self._depth + line for line in text.strip("\n").split("\n"))

    def let(self, type: str, hint: str, value: str) -> str:
        """Declares a constant, and gives its name."""
        name = self.name(hint)
        self.line(f"{type}const {name} = {value};" if "*" in type else f"const {type} {name} = {value};")
        return name

    def variable(self, type: str, hint: str, value: str | None = None) -> str:
        name = self.name(hint)
        self.line(f"{type} {name};" if value is None else f"{type} {name} = {value};")
        return name

    def assign(self, targets: Sequence[str], values: Sequence[str]) -> None:
        """One after another."""
        for target, value in zip(targets, values, strict=True):
            self.line(f"{target} = {value};")

    @contextlib.contextmanager
    def block(self, heading: str = "") -> Iterator[None]:
        """For example `with code.block("if (x)"):`."""
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextlib.contextmanager
    def unrolled(self, index: str, stop: int, step: int = 1) -> Iterator[None]:
        """A loop whose u32 index is a constant once compiled, so that arrays can stay in registers."""
        self.line("#pragma unroll")
        with self.block(f"for (u32 {index} = 0; {index} < {stop}; {index} += {step})"):
            yield

    @contextlib.contextmanager
    def rolled(self, index: str, stop: int) -> Iterator[None]:
        """A loop that is too cold to be worth code or registers."""
        self.line("#pragma unroll 1")
        with self.block(f"for (u32 {index} = 0; {index} < {stop}; {index}++)"):
            yield

    def define(self, text: str) -> None:
        """Puts a function, type or macro before the kernel: once, however often it is asked for."""
        self.definitions[text.strip("\n")] = None
