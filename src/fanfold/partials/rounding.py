"""A native loop that rounds the sums of many keys in one pass over their digits."""

from __future__ import annotations

import functools
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.ir import DIGIT_BITS
from fanfold.partials import crew
from fanfold.partials.formats import Digits

LEAST_KEYS = 1 << 16  # fewer are not worth compiling it for
_LANES = 8
_WORDS, _FLOATS, _FLAGS = (f"<{_LANES} x {element}>" for element in ("i64", "double", "i1"))
_MASK = f"splat (i64 {(1 << DIGIT_BITS) - 1})"
_DIGIT = f"splat (i64 {DIGIT_BITS})"
_BIAS = 1023


def is_in_range(part: Digits) -> bool:
    """Whether no sum can be subnormal or overflow, even when added to others like it."""
    rows = len(part.digits)
    return not rows or (_field(part) > 0 and DIGIT_BITS * (part.low + rows + 2) <= _BIAS)


def rounded(part: Digits) -> NDArray[np.float64]:
    """Each key's finite sum, rounded once. The part is in range, and has eight keys or more."""
    rows, keys = part.digits.shape
    if not rows:
        return np.zeros(keys)
    digits = part.contiguous_rows()
    sums = np.empty(keys)
    loop, field = _loop(), _field(part)

    def round_some(chunk: slice) -> None:
        source, target = digits[:, chunk].ctypes.data, sums[chunk].ctypes.data
        loop(source, digits.strides[0], rows, chunk.stop - chunk.start, field, target)

    crew.each_range(round_some, keys)
    return sums


def _field(part: Digits) -> int:
    """The exponent field of the least scale. A sum's third digit may lie two below the first row."""
    return DIGIT_BITS * (part.low - 2) + _BIAS


@functools.cache
def _loop() -> Any:
    from fanfold.native import jit

    return jit.lasting(_source, "round_sums").function("round_sums", c_void_p, *[c_int64] * 4, c_void_p)


def _source() -> str:
    """One pass up the rows finds the sign. Another carries the magnitude, and keeps its top three digits.

    The last bit of those is set if any below is. They make two exact floats, whose sum rounds once.
    """
    return f"""
define i32 @round_sums(ptr %digits, i64 %pitch, i64 %rows, i64 %keys, i64 %field, ptr %sums)
    nounwind "min-legal-vector-width"="512" {{
entry:
  %last = sub i64 %keys, {_LANES}
  %field.1 = insertelement {_WORDS} poison, i64 %field, i32 0
  %fields = shufflevector {_WORDS} %field.1, {_WORDS} poison, <{_LANES} x i32> zeroinitializer
  br label %block
block:
  %key = phi i64 [0, %entry], [%key.next, %round]
  %column = getelementptr i64, ptr %digits, i64 %key
  br label %sign
sign:
  %a.row = phi i64 [0, %block], [%a.row.next, %sign]
  %excess = phi {_WORDS} [zeroinitializer, %block], [%excess.next, %sign]
  {_halves("a", "%a.row")}
  %a.sum = add {_WORDS} %a.low, %excess
  %a.carry = ashr {_WORDS} %a.sum, {_DIGIT}
  %excess.next = add {_WORDS} %a.carry, %a.high
  %a.row.next = add i64 %a.row, 1
  %a.more = icmp ult i64 %a.row.next, %rows
  br i1 %a.more, label %sign, label %signed
signed:
  %negative = ashr {_WORDS} %excess.next, splat (i64 63)
  br label %row
row:
  %b.row = phi i64 [0, %signed], [%b.row.next, %carry]
  %excess.b = phi {_WORDS} [zeroinitializer, %signed], [%excess.b.next, %carry]
  %earlier = phi {_WORDS} [zeroinitializer, %signed], [%pair, %carry]
  %sticky = phi {_WORDS} [zeroinitializer, %signed], [%sticky.next, %carry]
  %here = phi {_WORDS} [%fields, %signed], [%here.next, %carry]
  %top = phi {_WORDS} [zeroinitializer, %signed], [%top.next, %carry]
  %tail = phi {_WORDS} [zeroinitializer, %signed], [%tail.next, %carry]
  %scale = phi {_WORDS} [zeroinitializer, %signed], [%scale.next, %carry]
  %is.stored = icmp ult i64 %b.row, %rows
  br i1 %is.stored, label %stored, label %carry
stored:
  {_halves("b", "%b.row")}
  %low.flipped = xor {_WORDS} %b.low, %negative
  %low.signed = sub {_WORDS} %low.flipped, %negative
  %high.flipped = xor {_WORDS} %b.high, %negative
  %high.signed = sub {_WORDS} %high.flipped, %negative
  br label %carry
carry:
  %low = phi {_WORDS} [zeroinitializer, %row], [%low.signed, %stored]
  %high = phi {_WORDS} [zeroinitializer, %row], [%high.signed, %stored]
  %b.sum = add {_WORDS} %low, %excess.b
  %b.carry = ashr {_WORDS} %b.sum, {_DIGIT}
  %excess.b.next = add {_WORDS} %b.carry, %high
  %first = shl {_WORDS} %b.sum, {_DIGIT}
  %second = lshr {_WORDS} %earlier, {_DIGIT}
  %pair = or {_WORDS} %first, %second
  %third = and {_WORDS} %earlier, {_MASK}
  %rest = or {_WORDS} %third, %sticky
  %is.inexact = icmp ne {_WORDS} %rest, zeroinitializer
  %sticky.next = zext {_FLAGS} %is.inexact to {_WORDS}
  %is.top = icmp ne {_WORDS} %first, zeroinitializer
  %top.next = select {_FLAGS} %is.top, {_WORDS} %pair, {_WORDS} %top
  %tail.next = select {_FLAGS} %is.top, {_WORDS} %rest, {_WORDS} %tail
  %scale.next = select {_FLAGS} %is.top, {_WORDS} %here, {_WORDS} %scale
  %here.next = add {_WORDS} %here, {_DIGIT}
  %b.row.next = add i64 %b.row, 1
  br i1 %is.stored, label %row, label %round
round:
  %upper.bits = lshr {_WORDS} %top.next, splat (i64 16)
  %middle = and {_WORDS} %top.next, splat (i64 65535)
  %middle.placed = shl {_WORDS} %middle, {_DIGIT}
  %lower.bits = or {_WORDS} %middle.placed, %tail.next
  {_as_float("upper", 48)}
  {_as_float("lower", 0)}
  %fraction = fadd {_FLOATS} %upper, %lower
  %sign.bit = and {_WORDS} %negative, splat (i64 2048)
  %factor.top = or {_WORDS} %sign.bit, %scale.next
  %factor.bits = shl {_WORDS} %factor.top, splat (i64 52)
  %factor = bitcast {_WORDS} %factor.bits to {_FLOATS}
  %result = fmul {_FLOATS} %fraction, %factor
  %target = getelementptr double, ptr %sums, i64 %key
  store {_FLOATS} %result, ptr %target, align 8
  %key.after = add i64 %key, {_LANES}
  %key.next = call i64 @llvm.umin.i64(i64 %key.after, i64 %last)
  %more = icmp ult i64 %key, %last
  br i1 %more, label %block, label %done
done:
  ret i32 0
}}
declare i64 @llvm.umin.i64(i64, i64)
"""


def _halves(stem: str, row: str) -> str:
    """A stored digit may be any int64, so its halves are carried apart."""
    return f"""%{stem}.offset = mul i64 {row}, %pitch
  %{stem}.address = getelementptr i8, ptr %column, i64 %{stem}.offset
  %{stem} = load {_WORDS}, ptr %{stem}.address, align 1
  %{stem}.low = and {_WORDS} %{stem}, {_MASK}
  %{stem}.high = ashr {_WORDS} %{stem}, {_DIGIT}"""


def _as_float(name: str, exponent: int) -> str:
    """An integer of 48 bits times 2 ** exponent, with no conversion that AVX2 lacks."""
    offset = _BIAS + 52 + exponent << 52
    return f"""%{name}.joined = or {_WORDS} %{name}.bits, splat (i64 {offset})
  %{name}.offset = bitcast {_WORDS} %{name}.joined to {_FLOATS}
  %{name} = fsub {_FLOATS} %{name}.offset, splat (double {offset:#x})"""
