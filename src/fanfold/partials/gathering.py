"""`take` for long columns of 64-bit words. It fetches far ahead, where NumPy's would wait for memory."""

from __future__ import annotations

import functools
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.partials.texts import Integers

LEAST_ROWS = 1 << 18  # a shorter column stays in the cache
_AHEAD = 128


def gather(column: NDArray[Any], rows: Integers, target: NDArray[Any] | None = None) -> NDArray[Any]:
    """`column.take(rows, out=target)`, for rows that are known to be in range and not negative."""
    target = np.empty(len(rows), column.dtype) if target is None else target
    is_plain = column.itemsize == rows.itemsize == 8 and rows.flags.c_contiguous and target.flags.c_contiguous
    if len(rows) < LEAST_ROWS or not is_plain:
        return column.take(rows, out=target, mode="wrap")  # the default mode works on a copy
    _loop()(column.ctypes.data, column.strides[0], rows.ctypes.data, len(rows), target.ctypes.data)
    return target


@functools.cache
def _loop() -> Any:
    from fanfold.native import jit

    return jit.lasting(_source, "gather").function("gather", c_void_p, c_int64, c_void_p, c_int64, c_void_p)


def _source() -> str:
    return f"""
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
declare i64 @llvm.umin.i64(i64, i64)

define i32 @gather(ptr %column, i64 %stride, ptr %rows, i64 %count, ptr %target) nounwind {{
entry:
  %last = sub i64 %count, 1
  br label %step
step:
  %now = phi i64 [0, %entry], [%next, %step]
  %beyond = add i64 %now, {_AHEAD}
  %later = call i64 @llvm.umin.i64(i64 %beyond, i64 %last)
  {_addressed("later")}
  call void @llvm.prefetch.p0(ptr %later.source, i32 0, i32 3, i32 1)
  {_addressed("now")}
  %word = load i64, ptr %now.source, align 1
  %place = getelementptr i64, ptr %target, i64 %now
  store i64 %word, ptr %place
  %next = add i64 %now, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %step, label %done
done:
  ret i32 0
}}
"""


def _addressed(index: str) -> str:
    return f"""%{index}.address = getelementptr i64, ptr %rows, i64 %{index}
  %{index}.row = load i64, ptr %{index}.address, align 1
  %{index}.offset = mul i64 %{index}.row, %stride
  %{index}.source = getelementptr i8, ptr %column, i64 %{index}.offset"""
