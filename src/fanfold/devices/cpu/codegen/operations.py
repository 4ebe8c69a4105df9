"""Runs an `ir.Op` on a gang, noting what is known of its result."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen import lines
from fanfold.devices.cpu.codegen.arithmetic import compute
from fanfold.devices.cpu.codegen.conversions import convert, double_to_small, small_to_double
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.words import Word, element_of


def run_op(gang: Gang, op: ir.Op) -> None:
    result, source = op.result, op.operands[-1].type
    operands = [gang.word(operand) for operand in op.operands]
    if not any(word.lanes for word in operands):
        gang.words[result] = compute(op.opcode, source, result.type, operands)
        return
    line = gang.foreseen.get(result) or _line(gang, op)
    if line is not None:
        gang.lines[result] = line
        for operand, word in zip(op.operands, operands, strict=True):
            if op.opcode == "add" and not word.lanes and not word.invariant:
                gang.rows[result] = operand
        if not line.is_exact:
            gang.definitions[result] = op
    if line is not None and line.is_exact and op.opcode not in ("add", "sub"):
        gang.words[result] = line.vector(gang.width)
    elif line is not None and _is_slow(op, operands):
        gang.words[result] = gang.code.choose(
            ~line.holds, lambda: _lane_by_lane(gang, op), lambda: line.base, likely=False
        )
    else:
        gang.words[result] = _vector(gang, op, operands)
    if (limit := _limit(gang, op)) is not None:
        gang.limits[result] = limit


def _line(gang: Gang, op: ir.Op) -> lines.Line | None:
    if op.result.type.is_float:
        return None
    known = [line for operand in op.operands if (line := gang.line(operand)) is not None]
    if len(known) < len(op.operands):
        return None
    return lines.derive(op.opcode, op.operands[-1].type, op.result.type, known, gang.last_lane)


def _limit(gang: Gang, op: ir.Op) -> int | None:
    def limit_of(value: ir.Value) -> int | None:
        if isinstance(value, ir.Constant):
            return int(value.number) if value.number >= 0 else None
        return gang.limits.get(value, None if value.type.is_signed else value.type.high)

    first, last, type = op.operands[0], op.operands[-1], op.result.type
    if not type.is_integer or last.type.is_float:
        return None
    match op.opcode:
        case "and":
            return min((limit for limit in map(limit_of, op.operands) if limit is not None), default=None)
        case "convert" if (limit := limit_of(first)) is not None and limit <= type.high:
            return limit
        case "shr" if isinstance(last, ir.Constant) and (limit := limit_of(first)) is not None:
            return limit >> int(last.number) % type.bits
    return None


def _is_slow(op: ir.Op, operands: Sequence[Word]) -> bool:
    """Whether the vector code has a lane-by-lane path for large operands."""
    first, last = operands[0], operands[-1]
    if last.element != "i64":
        return False
    if op.opcode == "mul_overflows":
        return first.number is None and last.number is None
    return op.opcode in ("floordiv", "mod") and not _is_power_of_two(last)


def _is_power_of_two(word: Word) -> bool:
    return word.number is not None and word.number > 0 and int(word.number).bit_count() == 1


def _vector(gang: Gang, op: ir.Op, operands: Sequence[Word]) -> Word:
    source, first, last = op.operands[-1].type, operands[0], operands[-1]
    if _is_slow(op, operands):
        return _wide(gang, op, first, last)
    if op.opcode in ("floordiv", "mod") and source.bits < 64 and (last.number is None or last.number <= 0):
        floats = Type.F32 if source.bits < 32 else Type.F64
        ratio = convert(first, source, floats).binary("div", convert(last, source, floats)).intrinsic("floor")
        # The least integer over -1 is one too large, and wraps.
        quotient = double_to_small(ratio) if floats is Type.F64 else ratio.cast("fptosi", "i32")
        quotient = quotient.resize(first.element)
        return quotient if op.opcode == "floordiv" else first - quotient * last
    if op.opcode == "convert" and source.is_integer and op.result.type.is_float:
        limit = gang.limits.get(op.operands[0], source.high + 1)
        if source.bits >= 32 and limit <= Type.I32.high:
            return first.resize("i32").cast("sitofp", element_of(op.result.type))
        if source.bits == 64 and limit < 1 << 51:
            return convert(small_to_double(first), Type.F64, op.result.type)
    return compute(op.opcode, source, op.result.type, operands)


def _wide(gang: Gang, op: ir.Op, a: Word, b: Word) -> Word:
    """64-bit division and overflow tests have no vector instructions, but most operands are small."""
    signed = op.operands[-1].type.is_signed
    bits = 31 if op.opcode == "mul_overflows" else 51
    bias = 1 << bits if signed else 0
    large = (((a + bias) | (b + bias)) >> (bits + signed)).ne(0)

    def quick() -> Word:
        if op.opcode == "mul_overflows":
            return gang.code.constant("i1", False)
        dividend, divisor = small_to_double(a), small_to_double(b)
        quotient = dividend.binary("div", divisor).intrinsic("floor")
        return double_to_small(quotient if op.opcode == "floordiv" else dividend - quotient * divisor)

    return gang.code.choose(gang.active(large).any(), lambda: _lane_by_lane(gang, op), quick, likely=False)


def _lane_by_lane(gang: Gang, op: ir.Op) -> Word:
    def scalar(single: Gang) -> Word:
        run_op(single, op)
        return single.word(op.result)

    return gang.lane_by_lane(op.operands, op.result.type, scalar)
