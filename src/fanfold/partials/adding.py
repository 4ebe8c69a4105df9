"""A native loop that adds the digits of many keys, from any number of parts, in one pass."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.partials import crew
from fanfold.partials.formats import Digits

LEAST_KEYS = 1 << 14  # fewer are not worth compiling it for
_LANES = 8
_AHEAD = 64  # keys; a processor follows only so many rows by itself
_WORDS = f"<{_LANES} x i64>"


def added(parts: Sequence[Digits], low: int, rows: int, keys: int) -> NDArray[np.int64] | None:
    """The rows from digit `low` on, for eight keys or more. None if a digit overflows."""
    addends: list[list[NDArray[np.int64]]] = [[] for _ in range(rows)]
    for part in parts:
        for row, digits in enumerate(part.contiguous_rows(), part.low - low):
            addends[row].append(digits)
    sums = np.empty((rows, keys), np.int64)
    tables = [np.array([each.ctypes.data for each in row], np.uintp) for row in addends]
    calls = [
        (total.ctypes.data, table.ctypes.data, len(table)) for total, table in zip(sums, tables, strict=True)
    ]
    loop = _loop()

    def overflows(chunk: slice) -> bool:
        return any(loop(*call, chunk.start, chunk.stop) for call in calls)

    return None if any(crew.each_range(overflows, keys)) else sums


@functools.cache
def _loop() -> Any:
    from fanfold.native import jit

    return jit.lasting(_source, "add_rows").function("add_rows", c_void_p, c_void_p, *[c_int64] * 3)


def _source() -> str:
    """The last block overlaps the one before. An addition has overflowed if its sign is neither operand's."""
    return f"""
define i32 @add_rows(ptr %sums, ptr %rows, i64 %count, i64 %start, i64 %stop) nounwind {{
entry:
  %last = sub i64 %stop, {_LANES}
  br label %block
block:
  %key = phi i64 [%start, %entry], [%key.next, %store]
  %earlier = phi {_WORDS} [zeroinitializer, %entry], [%faults, %store]
  br label %test
test:
  %row = phi i64 [0, %block], [%row.next, %add]
  %sum = phi {_WORDS} [zeroinitializer, %block], [%sum.next, %add]
  %faults = phi {_WORDS} [%earlier, %block], [%faults.next, %add]
  %has.row = icmp ult i64 %row, %count
  br i1 %has.row, label %add, label %store
add:
  %row.address = getelementptr ptr, ptr %rows, i64 %row
  %base = load ptr, ptr %row.address
  %source = getelementptr i64, ptr %base, i64 %key
  %ahead = getelementptr i64, ptr %source, i64 {_AHEAD}
  call void @llvm.prefetch.p0(ptr %ahead, i32 0, i32 3, i32 1)
  %digits = load {_WORDS}, ptr %source, align 1
  %sum.next = add {_WORDS} %sum, %digits
  %from.sum = xor {_WORDS} %sum.next, %sum
  %from.digits = xor {_WORDS} %sum.next, %digits
  %flips = and {_WORDS} %from.sum, %from.digits
  %faults.next = or {_WORDS} %faults, %flips
  %row.next = add i64 %row, 1
  br label %test
store:
  %target = getelementptr i64, ptr %sums, i64 %key
  store {_WORDS} %sum, ptr %target, align 8
  %key.after = add i64 %key, {_LANES}
  %key.next = call i64 @llvm.umin.i64(i64 %key.after, i64 %last)
  %more = icmp ult i64 %key, %last
  br i1 %more, label %block, label %done
done:
  %signs = call i64 @llvm.vector.reduce.or.v{_LANES}i64({_WORDS} %faults)
  %has.overflowed = icmp slt i64 %signs, 0
  %status = zext i1 %has.overflowed to i32
  ret i32 %status
}}
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.vector.reduce.or.v{_LANES}i64({_WORDS})
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
"""
