"""Native loops that give the means and deviations of many keys, in LLVM's wide integers.

A quotient or root is guessed in floating point, and settled by its exact remainder. What these leave as NaN,
the caller works out: a count of 2 ** 21 or more, and a result at either end of the floats' range.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.ir import DIGIT_BITS
from fanfold.partials.formats import Digits
from fanfold.partials.texts import Integers

Floats: TypeAlias = NDArray[np.float64]

LEAST_KEYS = 1 << 15  # fewer are not worth compiling these for
_COUNT_BITS = 21  # so that a count's cube fits a word
_WIDTHS = (256, 384, 512, 768)
_HEAD = 192  # leading bits of a dividend. The last also stands for all that follow
_BIAS = 1023
_NAN = "0x7FF8000000000000"

_ROWS = (c_void_p, c_int64, c_int64, c_int64)  # address, pitch, rows, and rows of zeros below them
_KEYS = (c_int64, c_void_p, c_int64, c_void_p, c_int64)  # the unit's exponent, counts, keys, results, pitch


def means(total: Digits, counts: Integers) -> Floats | None:
    """Each key's finite mean, or NaN. None if the sums span too many bits."""
    results = _run(_means_source, _bits(total), [(total, total.low)], counts, 1)
    return None if results is None else results[0]


def deviations(total: Digits, squares: Digits, counts: Integers) -> Floats | None:
    """The same for three rows: the variance, the standard deviation and the standard error."""
    low = min(total.low, squares.low // 2)
    # The total's square is at most the count times the squares, so that is all that needs room.
    bits = _bits(squares) + DIGIT_BITS * (squares.low - 2 * low) + _COUNT_BITS
    return _run(_deviations_source, bits, [(total, low), (squares, 2 * low)], counts, 3)


def _bits(part: Digits) -> int:
    """That any of its sums may need, with a sign."""
    return DIGIT_BITS * (len(part.digits) - 1) + 65


def _run(
    source: Callable[[int], str], bits: int, sums: list[tuple[Digits, int]], counts: Integers, rows: int
) -> Floats | None:
    """Each sum comes with the digit in whose units it is read. The last one's are the dividend's."""
    width = next((each for each in _WIDTHS if each >= bits), None)
    if width is None:
        return None
    counts, results = np.ascontiguousarray(counts), np.empty((rows, len(counts)))
    tables = [part.contiguous_rows() for part, _ in sums]
    arguments: list[int] = []
    for table, (part, low) in zip(tables, sums, strict=True):
        arguments += table.ctypes.data, table.strides[0], len(table), part.low - low
    arguments += DIGIT_BITS * sums[-1][1], counts.ctypes.data, len(counts)
    _loop(source, width, len(sums))(*arguments, results.ctypes.data, results.strides[0])
    return results


@functools.cache
def _loop(source: Callable[[int], str], width: int, sums: int) -> Any:
    from fanfold.native import jit

    return jit.lasting(functools.partial(source, width), "each_key").function(
        "each_key", *_ROWS * sums, *_KEYS
    )


def _means_source(width: int) -> str:
    wide = f"i{width}"
    body = f"""
  %is.negative = icmp slt {wide} %total, 0
  %negated = sub {wide} 0, %total
  %dividend = select i1 %is.negative, {wide} %negated, {wide} %total
  {_leading(width)}
  %size = call double @quotient(i{_HEAD} %head, i64 %exponent, i64 %count)
  %opposite = fneg double %size
  %result.0 = select i1 %is.negative, double %opposite, double %size"""
    return _each_key(width, ["total"], 1, body, 1) + _nearest("quotient", 1)


def _deviations_source(width: int) -> str:
    wide = f"i{width}"
    body = f"""
  %count.wide = zext i64 %count to {wide}
  %scaled = mul {wide} %squares, %count.wide
  %square = mul {wide} %total, %total
  %dividend = sub {wide} %scaled, %square
  {_leading(width)}
  %others = sub i64 %count, 1
  %pairs = mul i64 %count, %others
  %triples = mul i64 %pairs, %count
  %result.0 = call double @quotient(i{_HEAD} %head, i64 %exponent, i64 %pairs)
  %result.1 = call double @root(i{_HEAD} %head, i64 %exponent, i64 %pairs)
  %result.2 = call double @root(i{_HEAD} %head, i64 %exponent, i64 %triples)"""
    return _each_key(width, ["total", "squares"], 2, body, 3) + _nearest("quotient", 1) + _nearest("root", 2)


def _each_key(width: int, sums: list[str], least_count: int, body: str, results: int) -> str:
    """The body has each of the sums and the %count, and makes %result.0 and so on."""
    rows = {name: f"i64 %{name}.pitch, i64 %{name}.rows, i64 %{name}.zeros" for name in sums}
    parameters = "".join(f"ptr %{name}.digits, {rows[name]}, " for name in sums)
    reads = "".join(
        f"""
  %{name}.column = getelementptr i64, ptr %{name}.digits, i64 %key
  %{name} = call i{width} @read(ptr %{name}.column, {rows[name]})"""
        for name in sums
    )
    choices = "".join(
        f"\n  %stored.{row} = phi double [{_NAN}, %key.begins], [%result.{row}, %work]"
        for row in range(results)
    )
    stores = "".join(
        f"""
  %offset.{row} = mul i64 %pitch, {row}
  %target.{row} = getelementptr i8, ptr %targets, i64 %offset.{row}
  store double %stored.{row}, ptr %target.{row}"""
        for row in range(results)
    )
    return f"""
declare i64 @llvm.ctlz.i64(i64, i1)
declare i{width} @llvm.ctlz.i{width}(i{width}, i1)
declare double @llvm.sqrt.f64(double)
{_reader(width)}
define i32 @each_key({parameters}i64 %unit, ptr %counts, i64 %keys, ptr %results, i64 %pitch) nounwind {{
entry:
  br label %key.begins
key.begins:
  %key = phi i64 [0, %entry], [%key.next, %store]
  %count.address = getelementptr i64, ptr %counts, i64 %key
  %count = load i64, ptr %count.address, align 1
  %surplus = sub i64 %count, {least_count}
  %is.usual = icmp ult i64 %surplus, {(1 << _COUNT_BITS) - least_count}
  br i1 %is.usual, label %work, label %store
work:{reads}{body}
  br label %store
store:{choices}
  %targets = getelementptr double, ptr %results, i64 %key{stores}
  %key.next = add i64 %key, 1
  %more = icmp ult i64 %key.next, %keys
  br i1 %more, label %key.begins, label %done
done:
  ret i32 0
}}"""


def _reader(width: int) -> str:
    wide = f"i{width}"
    return f"""
define internal {wide} @read(ptr %column, i64 %pitch, i64 %rows, i64 %zeros) nounwind {{
entry:
  br label %test
test:
  %left = phi i64 [%rows, %entry], [%row, %add]
  %sum = phi {wide} [0, %entry], [%sum.next, %add]
  %has.row = icmp ne i64 %left, 0
  br i1 %has.row, label %add, label %pad
add:
  %row = sub i64 %left, 1
  %offset = mul i64 %row, %pitch
  %address = getelementptr i8, ptr %column, i64 %offset
  %digit = load i64, ptr %address, align 1
  %digit.wide = sext i64 %digit to {wide}
  %raised = shl {wide} %sum, {DIGIT_BITS}
  %sum.next = add {wide} %raised, %digit.wide
  br label %test
pad:
  %missing = phi i64 [%zeros, %test], [%missing.next, %raise]
  %padded = phi {wide} [%sum, %test], [%padded.next, %raise]
  %is.done = icmp eq i64 %missing, 0
  br i1 %is.done, label %done, label %raise
raise:
  %missing.next = sub i64 %missing, 1
  %padded.next = shl {wide} %padded, {DIGIT_BITS}
  br label %pad
done:
  ret {wide} %padded
}}"""


def _leading(width: int) -> str:
    """The %dividend, in units of 2 ** %unit, as %head * 2 ** %exponent. Its top bit is set, if any is."""
    wide, head, cut = f"i{width}", f"i{_HEAD}", width - _HEAD
    return f"""%odd = or {wide} %dividend, 1
  %vacant = call {wide} @llvm.ctlz.{wide}({wide} %odd, i1 true)
  %raised = shl {wide} %dividend, %vacant
  %tail = trunc {wide} %raised to i{cut}
  %has.tail = icmp ne i{cut} %tail, 0
  %sticky = zext i1 %has.tail to {head}
  %top.wide = lshr {wide} %raised, {cut}
  %top = trunc {wide} %top.wide to {head}
  %head = or {head} %top, %sticky
  %raised.by = trunc {wide} %vacant to i64
  %lowered = sub i64 %unit, %raised.by
  %exponent = add i64 %lowered, {cut}"""


def _nearest(name: str, power: int) -> str:
    """The float nearest to x, where x ** power * divisor = head * 2 ** exponent.

    Both sides are scaled so that x has 57 or 58 bits. A guess in floats is out by a few hundred at most, so
    one step of Newton's leaves x's floor or the integer above, and the remainder's sign says which.
    """
    wide = f"i{_HEAD}"
    cut, bits = (72, 120) if power == 1 else (16, 177)  # from the head, and the most that remain
    remainder_cut = bits - 105

    def remainder(x: str) -> str:
        return f"""%{x}.wide = zext i64 %{x} to {wide}
  %{x}.power = mul {wide} %{x}.wide, {1 if power == 1 else f"%{x}.wide"}
  %{x}.product = mul {wide} %{x}.power, %scaled.wide
  %{x}.remainder = sub {wide} %dividend, %{x}.product"""

    def as_float(number: str, shift: int) -> str:
        return f"""%{number}.top.wide = ashr {wide} %{number}, {shift}
  %{number}.top = trunc {wide} %{number}.top.wide to i64
  %{number}.short = sitofp i64 %{number}.top to double
  %{number}.float = fmul double %{number}.short, {_BIAS + shift << 52:#x}"""

    return f"""
define internal double @{name}({wide} %head, i64 %exponent, i64 %divisor) nounwind {{
entry:
  %is.zero = icmp eq {wide} %head, 0
  br i1 %is.zero, label %zero, label %scale
zero:
  ret double 0.0
scale:
  %vacant = call i64 @llvm.ctlz.i64(i64 %divisor, i1 true)
  %raised.by = sub i64 %vacant, 1
  %scaled = shl i64 %divisor, %raised.by
  %scaled.wide = zext i64 %scaled to {wide}
  %scaled.float = sitofp i64 %scaled to double
  %ratio.exponent = add i64 %exponent, %raised.by
  %cut.exponent = add i64 %ratio.exponent, {cut}
  %parity = and i64 %cut.exponent, {power - 1}
  %is.odd = trunc i64 %parity to i1
  %unit = ashr i64 %cut.exponent, {power - 1}
  %even.dividend = lshr {wide} %head, {cut}
  %odd.dividend = lshr {wide} %head, {cut - 1}
  %dividend = select i1 %is.odd, {wide} %odd.dividend, {wide} %even.dividend
  %lost = trunc {wide} %head to i{cut}
  %odd.lost = shl i{cut} %lost, 1
  %rest = select i1 %is.odd, i{cut} %odd.lost, i{cut} %lost
  %has.rest = icmp ne i{cut} %rest, 0
  {as_float("dividend", bits - 62)}
  %ratio = fdiv double %dividend.float, %scaled.float
  %guess.float = {"fadd double %ratio, 0.0" if power == 1 else "call double @llvm.sqrt.f64(double %ratio)"}
  %guess = fptosi double %guess.float to i64
  {remainder("guess")}
  {as_float("guess.remainder", remainder_cut)}
  %twice = fadd double %guess.float, %guess.float
  %slope = fmul double %scaled.float, {1.0 if power == 1 else "%twice"}
  %step.float = fdiv double %guess.remainder.float, %slope
  %step.lifted = fadd double %step.float, 65536.5
  %step.rounded = fptosi double %step.lifted to i64
  %step = sub i64 %step.rounded, 65536
  %near = add i64 %guess, %step
  {remainder("near")}
  %is.above = icmp slt {wide} %near.remainder, 0
  %has.remainder = icmp ne {wide} %near.remainder, 0
  %is.inexact = or i1 %has.remainder, %has.rest
  %excess = zext i1 %is.above to i64
  %floor = sub i64 %near, %excess
  %sticky = zext i1 %is.inexact to i64
  %x = or i64 %floor, %sticky
  ; Ten bits go, to nearest and ties to even. A carry out of the fraction lands in the exponent.
  %x.vacant = call i64 @llvm.ctlz.i64(i64 %x, i1 true)
  %x.raised.by = sub i64 %x.vacant, 1
  %x.raised = shl i64 %x, %x.raised.by
  %kept = lshr i64 %x.raised, 10
  %last = and i64 %kept, 1
  %half = add i64 %last, 511
  %nudged = add i64 %x.raised, %half
  %fraction = lshr i64 %nudged, 10
  %x.exponent = sub i64 %unit, %x.raised.by
  %field = add i64 %x.exponent, {62 + _BIAS - 1}
  %is.normal = icmp ult i64 %field, {2 * _BIAS - 1}
  %field.placed = shl i64 %field, 52
  %result.bits = add i64 %field.placed, %fraction
  %result = bitcast i64 %result.bits to double
  %settled = select i1 %is.normal, double %result, double {_NAN}
  ret double %settled
}}"""
