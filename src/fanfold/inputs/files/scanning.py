"""Native loops over a piece of text, which run without the GIL: finding lines, and checking UTF-8."""

from __future__ import annotations

import functools
from ctypes import c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAST_NATIVE = 1 << 17  # a small file is not worth compiling these for
_BLOCK = 64  # no more than the padding that follows text
_AT_ONCE = 6
_SAMPLE, _SLACK = 1 << 13, 8  # bytes in which lines are counted for a guess, and lines to add
_NO_ROOM = -1
_HAS_CR, _HAS_NON_ASCII = 1, 2
_BYTES, _BITS = f"<{_BLOCK} x i8>", f"<{_BLOCK} x i1>"


class Scan(NamedTuple):
    starts: NDArray[np.uint32]  # 0, the offset after each LF, and a spare element
    may_have_cr: bool
    may_be_non_ascii: bool


def scan(data: NDArray[np.uint8]) -> Scan:
    """The data must be padded."""
    if data.size < _LEAST_NATIVE:
        starts = np.concatenate([[0], np.flatnonzero(data == ord("\n")) + 1, [0]]).astype(np.uint32)
        return Scan(starts, True, True)
    # Memory of about the right size is reused from piece to piece. Fresh pages would cost more than the scan.
    room = (np.count_nonzero(data[:_SAMPLE] == ord("\n")) + _SLACK) * (data.size // _SAMPLE + 1) * 5 // 4
    while True:
        starts = np.empty(room + 2 * _BLOCK, np.uint32)
        status = _scanner()(data.ctypes.data, data.size, starts.ctypes.data + starts.itemsize, room)
        if status != _NO_ROOM:
            break
        room *= 4
    starts[0] = 0
    return Scan(starts[: (status >> 2) + 2], bool(status & _HAS_CR), bool(status & _HAS_NON_ASCII))


def utf8_fault(data: NDArray[np.uint8]) -> UnicodeDecodeError | None:
    """The data must be padded."""
    if data.size < _LEAST_NATIVE or _validator()(data.ctypes.data, data.size):
        try:
            str(data.data, "utf-8")
        except UnicodeDecodeError as error:
            return error
    return None


@functools.cache
def _scanner() -> Any:
    from fanfold.native import jit

    return jit.lasting(_scan_source, "scan").function("scan", c_void_p, c_int64, c_void_p, c_int64)


@functools.cache
def _validator() -> Any:
    from fanfold.native import jit

    return jit.lasting(_validation_source, "is_faulty").function("is_faulty", c_void_p, c_int64)


_DECLARATIONS = """
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.ctpop.i64(i64)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
"""


def _scan_source() -> str:
    """Offsets are written a few at a time, needed or not, so that few branches depend on the text."""
    writes = "".join(
        f"""
  %zeros{n} = call i64 @llvm.cttz.i64(i64 %bits{n}, i1 false)
  %narrow{n} = trunc i64 %zeros{n} to i32
  %start{n} = add i32 %after, %narrow{n}
  %place{n} = getelementptr i32, ptr %out, i64 {n}
  store volatile i32 %start{n}, ptr %place{n}
  %less{n} = sub i64 %bits{n}, 1
  %bits{n + 1} = and i64 %bits{n}, %less{n}"""
        for n in range(_AT_ONCE)
    )
    return f"""{_DECLARATIONS}
define i32 @scan(ptr %data, i64 %size, ptr %starts, i64 %room) nounwind "min-legal-vector-width"="512" {{
entry:
  br label %block
block:
  %offset = phi i64 [0, %entry], [%offset.next, %next]
  %count = phi i64 [0, %entry], [%count.next, %next]
  %crs = phi {_BYTES} [zeroinitializer, %entry], [%crs.next, %next]
  %any = phi {_BYTES} [zeroinitializer, %entry], [%any.next, %next]
  %address = getelementptr i8, ptr %data, i64 %offset
  %ahead = getelementptr i8, ptr %address, i64 2048
  call void @llvm.prefetch.p0(ptr %ahead, i32 0, i32 3, i32 1)
  %bytes = load {_BYTES}, ptr %address, align 1
  %any.next = or {_BYTES} %any, %bytes
  %is.cr = icmp eq {_BYTES} %bytes, splat (i8 13)
  %cr = sext {_BITS} %is.cr to {_BYTES}
  %crs.next = or {_BYTES} %crs, %cr
  %is.lf = icmp eq {_BYTES} %bytes, splat (i8 10)
  %lfs = bitcast {_BITS} %is.lf to i64
  %left = sub i64 %size, %offset
  %is.last = icmp ule i64 %left, {_BLOCK}
  br i1 %is.last, label %last, label %found
last:
  %excess = sub i64 {_BLOCK}, %left
  %wanted = lshr i64 -1, %excess
  %lfs.last = and i64 %lfs, %wanted
  br label %found
found:
  %bits = phi i64 [%lfs, %block], [%lfs.last, %last]
  %first = getelementptr i32, ptr %starts, i64 %count
  %lines = call i64 @llvm.ctpop.i64(i64 %bits)
  %count.next = add i64 %count, %lines
  %offset.narrow = trunc i64 %offset to i32
  %after = add i32 %offset.narrow, 1
  %is.full = icmp ugt i64 %count.next, %room
  br i1 %is.full, label %full, label %write
full:
  ret i32 {_NO_ROOM}
write:
  %bits0 = phi i64 [%bits, %found], [%bits{_AT_ONCE}, %write]
  %out = phi ptr [%first, %found], [%out.next, %write]{writes}
  %out.next = getelementptr i32, ptr %out, i64 {_AT_ONCE}
  %written = icmp eq i64 %bits{_AT_ONCE}, 0
  br i1 %written, label %next, label %write
next:
  %offset.next = add i64 %offset, {_BLOCK}
  br i1 %is.last, label %done, label %block
done:
  %cr.lanes = icmp slt {_BYTES} %crs.next, zeroinitializer
  %cr.bits = bitcast {_BITS} %cr.lanes to i64
  %has.cr = icmp ne i64 %cr.bits, 0
  %cr.flag = select i1 %has.cr, i64 {_HAS_CR}, i64 0
  %high.lanes = icmp slt {_BYTES} %any.next, zeroinitializer
  %high.bits = bitcast {_BITS} %high.lanes to i64
  %has.high = icmp ne i64 %high.bits, 0
  %high.flag = select i1 %has.high, i64 {_HAS_NON_ASCII}, i64 0
  %flags = or i64 %cr.flag, %high.flag
  %shifted = shl i64 %count.next, 2
  %status = or i64 %shifted, %flags
  %result = trunc i64 %status to i32
  ret i32 %result
}}"""


# After each first byte, a second on that side of the bound is overlong, a surrogate or too high.
_SECOND_BYTES = ((0xE0, "ult", 0xA0), (0xED, "ugt", 0x9F), (0xF0, "ult", 0x90), (0xF4, "ugt", 0x8F))


def _validation_source() -> str:
    """Each byte is judged by the three before it. Zeros stand for what is outside the data."""
    width = 32
    vector, bits = f"<{width} x i8>", f"<{width} x i1>"

    def lanes(type: str, first: int) -> str:
        return f"<{width} x {type}> <{', '.join(f'{type} {first + lane}' for lane in range(width))}>"

    shifts = "".join(
        f"\n  %back{n} = shufflevector {vector} %before, {vector} %bytes, {lanes('i32', width - n)}"
        for n in (1, 2, 3)
    )
    seconds = "".join(
        f"""
  %follows{n} = icmp eq {vector} %back1, splat (i8 {first})
  %beyond{n} = icmp {side} {vector} %bytes, splat (i8 {bound})
  %both{n} = and {bits} %follows{n}, %beyond{n}
  %bad{n + 1} = or {bits} %bad{n}, %both{n}"""
        for n, (first, side, bound) in enumerate(_SECOND_BYTES)
    )
    return f"""
define i32 @is_faulty(ptr %data, i64 %size) nounwind {{
entry:
  br label %block
block:
  %offset = phi i64 [0, %entry], [%offset.next, %next]
  %before = phi {vector} [zeroinitializer, %entry], [%bytes, %next]
  %address = getelementptr i8, ptr %data, i64 %offset
  %loaded = load {vector}, ptr %address, align 1
  %left = sub i64 %size, %offset
  %is.last = icmp ult i64 %left, {width}
  br i1 %is.last, label %last, label %look
last:
  %left.byte = trunc i64 %left to i8
  %left.lane = insertelement {vector} poison, i8 %left.byte, i32 0
  %left.lanes = shufflevector {vector} %left.lane, {vector} poison, <{width} x i32> zeroinitializer
  %inside = icmp ult {lanes("i8", 0)}, %left.lanes
  %cut = select {bits} %inside, {vector} %loaded, {vector} zeroinitializer
  br label %look
look:
  %bytes = phi {vector} [%loaded, %block], [%cut, %last]{shifts}
  %wants1 = icmp uge {vector} %back1, splat (i8 {0xC0})
  %wants2 = icmp uge {vector} %back2, splat (i8 {0xE0})
  %wants3 = icmp uge {vector} %back3, splat (i8 {0xF0})
  %wants12 = or {bits} %wants1, %wants2
  %wanted = or {bits} %wants12, %wants3
  %continues = icmp slt {vector} %bytes, splat (i8 {0xC0})
  %misplaced = xor {bits} %wanted, %continues
  %even = and {vector} %bytes, splat (i8 {0xFE})
  %overlong = icmp eq {vector} %even, splat (i8 {0xC0})
  %too.high = icmp ugt {vector} %bytes, splat (i8 {0xF4})
  %never = or {bits} %overlong, %too.high
  %bad0 = or {bits} %misplaced, %never{seconds}
  %faults = bitcast {bits} %bad{len(_SECOND_BYTES)} to i{width}
  %is.sound = icmp eq i{width} %faults, 0
  br i1 %is.sound, label %next, label %faulty
next:
  %offset.next = add i64 %offset, {width}
  br i1 %is.last, label %sound, label %block
sound:
  ret i32 0
faulty:
  ret i32 1
}}"""
