"""Rows of signed integers in lexicographic order: in a thread's registers, and as 64-bit ranks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.storage import Words
from fanfold.devices.gpu.codegen.code import Code, literal


def is_less(left: Sequence[str], right: Sequence[str]) -> str:
    *leading, (last_left, last_right) = zip(left, right, strict=True)
    if len(leading) > 8:  # compilers limit how deeply brackets nest, but not a chain of conditionals
        return f"({''.join(f'{a} != {b} ? {a} < {b} : ' for a, b in leading)}{last_left} < {last_right})"
    condition = f"({last_left} < {last_right})"
    for a, b in reversed(leading):
        condition = f"({a} < {b} || ({a} == {b} && {condition}))"
    return condition


class Ranks:
    """As many of a row's first words as fit in a u64. A lesser row's rank is at least as high.

    Zeroed memory thus ranks with or below every row: strictly below, if there is a bit to spare.
    """

    def __init__(self, types: Sequence[Type]) -> None:
        count = max(n for n in range(len(types) + 1) if sum(type.bits for type in types[:n]) <= 64)
        self._types, self.is_whole = types[:count], count == len(types)
        self.may_be_zero = sum(type.bits for type in self._types) == 64

    def of(self, row: Sequence[str]) -> str:
        rank = ""
        for word, type in zip(row, self._types, strict=False):
            flipped = f"(u64)(u{type.bits})({word} ^ {literal(type.high, type)})"
            rank = f"({rank} << {type.bits} | {flipped})" if rank else flipped
        return rank if self.may_be_zero else f"({rank} + 1)"

    def of_columns(self, columns: Sequence[NDArray[np.signedinteger]]) -> Words:
        ranks = np.zeros(len(columns[0]), np.uint64)
        for column, type in zip(columns, self._types, strict=False):
            flipped = (column.astype(type.dtype) ^ type.high).view(f"u{type.bits // 8}")
            ranks = ranks << np.uint64(type.bits % 64) | flipped
        return ranks + np.uint64(not self.may_be_zero)

    def rows(self, ranks: Words) -> NDArray[np.int64]:
        """Undoes `of`, for whole rows."""
        ranks = ranks - np.uint64(not self.may_be_zero)
        rows = np.empty((len(ranks), len(self._types)), np.int64)
        for place, type in reversed(list(enumerate(self._types))):
            rows[:, place] = ranks.astype(type.dtype) ^ type.high
            ranks = ranks >> np.uint64(type.bits % 64)
        return rows


class LeastRows:
    """A thread's least rows, in order. Those past `filled` hold the greatest row that there could be."""

    def __init__(self, code: Code, types: Sequence[Type], keep: int, hint: str) -> None:
        self._code, self._types, self.keep = code, types, keep
        self._greatest = [literal(type.high, type) for type in types]
        self._arrays = [code.name(hint) for _ in types]
        for array, type, greatest in zip(self._arrays, types, self._greatest, strict=True):
            code.line(f"{type} {array}[{keep}] = {{{', '.join([greatest] * keep)}}};")
        self.filled = code.variable("u32", "filled", "0")

    def row(self, index: int | str) -> list[str]:
        return [f"{array}[{index}]" for array in self._arrays]

    def insert(self, row: Sequence[str]) -> None:
        code, keep = self._code, self.keep
        code.line(f"{self.filled} = 1;" if keep == 1 else f"{self.filled} += {self.filled} < {keep};")
        with code.block(f"if {is_less(row, self.row(keep - 1))}"):
            code.assign(self.row(keep - 1), row)
            if keep == 1:
                return
            step = code.name("step")
            lower, upper = self.row(f"{keep - 2} - {step}"), self.row(f"{keep - 1} - {step}")
            with code.unrolled(step, keep - 1), code.block(f"if {is_less(row, lower)}"):
                code.assign(upper, lower)
                code.assign(lower, row)

    def pop(self) -> None:
        code = self._code
        code.line(f"--{self.filled};")
        if self.keep > 1:
            step = code.name("step")
            with code.unrolled(step, self.keep - 1):
                code.assign(self.row(step), self.row(f"{step} + 1"))
        code.assign(self.row(self.keep - 1), self._greatest)
