"""The union of rising columns of integers, by a native merge."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np

from fanfold.partials.texts import Integers

LEAST_KEYS = 1 << 16  # fewer are not worth compiling it for


def united(columns: Sequence[Integers]) -> tuple[Integers, list[Integers | None]]:
    """The distinct numbers in order, and the places of each column's among them: None if it has them all."""
    if len(columns) == 1:
        return columns[0], [None]
    half = len(columns) // 2
    (a, in_a), (b, in_b) = united(columns[:half]), united(columns[half:])
    union, *moves = _merge(np.ascontiguousarray(a), np.ascontiguousarray(b))
    return union, [
        places if len(move) == len(union) else move if places is None else move.take(places)
        for move, side in zip(moves, (in_a, in_b), strict=True)
        for places in side
    ]


def _merge(a: Integers, b: Integers) -> tuple[Integers, Integers, Integers]:
    """The union, and the places of each side's numbers."""
    union, of_a, of_b = (np.empty(size, np.int64) for size in (len(a) + len(b), len(a), len(b)))
    ends = np.zeros(3, np.int64)
    if len(a) and len(b):
        _loop()(len(a), len(b), *(array.ctypes.data for array in (a, b, union, of_a, of_b, ends)))
    in_a, in_b, count = ends.tolist()
    rest, places = (a[in_a:], of_a[in_a:]) if in_a < len(a) else (b[in_b:], of_b[in_b:])
    union[count : count + len(rest)], places[:] = rest, np.arange(count, count + len(rest))
    union.resize(count + len(rest), refcheck=False)
    return union, of_a, of_b


@functools.cache
def _loop() -> Any:
    from fanfold.native import jit

    return jit.lasting(_source, "merge").function("merge", c_int64, c_int64, *[c_void_p] * 6)


def _source() -> str:
    """It runs until either column ends, and no branch depends on the numbers."""
    return """
define i32 @merge(i64 %a.size, i64 %b.size, ptr %a, ptr %b, ptr %union, ptr %of.a, ptr %of.b, ptr %ends)
    nounwind {
entry:
  br label %step
step:
  %i = phi i64 [0, %entry], [%i.next, %step]
  %j = phi i64 [0, %entry], [%j.next, %step]
  %count = phi i64 [0, %entry], [%count.next, %step]
  %x.address = getelementptr i64, ptr %a, i64 %i
  %y.address = getelementptr i64, ptr %b, i64 %j
  %x = load i64, ptr %x.address, align 1
  %y = load i64, ptr %y.address, align 1
  %takes.x = icmp sle i64 %x, %y
  %takes.y = icmp sle i64 %y, %x
  %least = select i1 %takes.x, i64 %x, i64 %y, !unpredictable !{}
  %target = getelementptr i64, ptr %union, i64 %count
  store i64 %least, ptr %target
  %x.place = getelementptr i64, ptr %of.a, i64 %i
  %y.place = getelementptr i64, ptr %of.b, i64 %j
  store i64 %count, ptr %x.place
  store i64 %count, ptr %y.place
  %i.step = zext i1 %takes.x to i64
  %j.step = zext i1 %takes.y to i64
  %i.next = add i64 %i, %i.step
  %j.next = add i64 %j, %j.step
  %count.next = add i64 %count, 1
  %a.more = icmp ult i64 %i.next, %a.size
  %b.more = icmp ult i64 %j.next, %b.size
  %more = and i1 %a.more, %b.more
  br i1 %more, label %step, label %done
done:
  %j.end = getelementptr i64, ptr %ends, i64 1
  %count.end = getelementptr i64, ptr %ends, i64 2
  store i64 %i.next, ptr %ends
  store i64 %j.next, ptr %j.end
  store i64 %count.next, ptr %count.end
  ret i32 0
}
"""
