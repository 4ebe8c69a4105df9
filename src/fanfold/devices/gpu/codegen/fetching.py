"""Reads the inputs of several records at once, 128 bits at a time, before any of them runs.

A tile is made of strips. In each, a thread has `lanes` consecutive records, so a warp's loads are adjacent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fanfold.compiler import ir, survey
from fanfold.compiler.types import Type
from fanfold.devices.gpu.codegen.code import Code, stored_type
from fanfold.devices.gpu.codegen.memory import Memory

_VECTOR_BYTES = 16
# With this much in flight for each thread, a GPU's memory stays busy at half occupancy.
_THREAD_BYTES = 64
_MOST_RECORDS = 16
_UNROLLED_WORK = 320
_EMIT_WORK = 16


@dataclass(frozen=True)
class _Line:
    """position * step + offset + the sum of sign * value, for values that the host knows."""

    step: int = 0
    offset: int = 0
    terms: tuple[tuple[int, ir.Value], ...] = ()


@dataclass(frozen=True)
class Fetch:
    """Each record reads all of the `line.step` elements from `line`."""

    array: ir.Array
    line: _Line
    loads: dict[ir.Value, int]  # each result's place among them

    @property
    def record_bytes(self) -> int:
        return self.line.step * self.array.unit


def find_fetches(kernel: ir.Kernel, uniform: Sequence[ir.Value]) -> list[Fetch]:
    lines = {kernel.position: _Line(1)} | {value: _Line(terms=((1, value),)) for value in uniform}
    found: defaultdict[tuple[ir.Array, _Line], dict[ir.Value, int]] = defaultdict(dict)
    for statement in kernel.body.statements:
        match statement:
            case ir.Op() if line := _line_of(statement, lines):
                lines[statement.result] = line
            case ir.Load(buffer=ir.Array() as array) if (
                line := lines.get(statement.index)
            ) and line.step > 0:
                if array.unit * 8 == array.type.bits and not array.swapped:
                    place = line.offset % line.step
                    found[array, _Line(line.step, line.offset - place, line.terms)][statement.result] = place
            case ir.Check() | ir.If() | ir.Loop() | ir.Spread():
                break  # a later load may count on what happens here
    return [
        Fetch(array, line, loads)
        for (array, line), loads in found.items()
        if len({*loads.values()}) == line.step
    ]


def _line_of(op: ir.Op, lines: dict[ir.Value, _Line]) -> _Line | None:
    """An index that is in bounds has not wrapped, unless it was narrowed on the way."""
    operands = [
        _Line(offset=int(each.number))
        if isinstance(each, ir.Constant) and each.type.is_integer
        else lines.get(each)
        for each in op.operands
    ]
    a, b = operands[0], operands[-1]
    if a is None or b is None or op.result.type is not Type.I64 or op.operands[0].type is not Type.I64:
        return None
    if op.opcode in ("add", "sub"):
        sign = 1 if op.opcode == "add" else -1
        terms = a.terms + tuple((sign * each, value) for each, value in b.terms)
        return _Line(a.step + sign * b.step, a.offset + sign * b.offset, terms)
    if op.opcode in ("mul", "shl") and not (b.step or b.terms) and 0 < b.offset < _THREAD_BYTES:
        factor = b.offset if op.opcode == "mul" else 1 << b.offset
        return _Line(
            a.step * factor, a.offset * factor, tuple((each * factor, value) for each, value in a.terms)
        )
    return None


def most_copies(body: ir.Block) -> int:
    """Of a record's code that are worth having: 0, if its inputs are a small part of its cost."""
    emits = sum(isinstance(each, ir.Emit | ir.Intern) for each in ir.walk(body))
    copies = min(_UNROLLED_WORK // (1 + survey.work(body.statements) + _EMIT_WORK * emits), _MOST_RECORDS)
    return 1 << copies.bit_length() >> 1


def records_and_lanes(fetches: Sequence[Fetch], most: int) -> tuple[int, int]:
    """How many records a thread should have in a tile, and how many of them should be consecutive."""
    if not fetches:
        return 1, 1
    fitting = max(_THREAD_BYTES // sum(each.record_bytes for each in fetches), 1)
    records = min(1 << fitting.bit_length() - 1, most)
    # Enough that every array gives whole vectors.
    lanes = max(_VECTOR_BYTES // _alignment(each.record_bytes) for each in fetches)
    return records, min(lanes, records)


def is_worthwhile(fetches: Sequence[Fetch], records: int) -> bool:
    """A thread's share must be more than an element of each array, and fit its registers."""
    several = any(each.line.step * records > 1 for each in fetches)
    return several and records * sum(each.record_bytes for each in fetches) <= 4 * _THREAD_BYTES


def _alignment(size: int) -> int:
    return min(size & -size, _VECTOR_BYTES)


def slot_of(records: int, lanes: int) -> str:
    """The place in the tile of the thread's `record`."""
    if lanes == 1:
        return "thread" if records == 1 else "record * THREADS + thread"
    if lanes == records:
        return f"thread * {lanes} + record"
    return f"(record / {lanes} * THREADS + thread) * {lanes} + record % {lanes}"


class Fetcher:
    """Made before the loop over tiles, whose positions are `first + offset` onwards."""

    def __init__(
        self,
        code: Code,
        memory: Memory,
        name: Callable[[ir.Value], str],
        fetches: Sequence[Fetch],
        lanes: int,
    ) -> None:
        self._code, self._lanes = code, lanes
        self._sources: list[tuple[Fetch, str, int]] = []
        for fetch in fetches:
            line, array = fetch.line, fetch.array
            terms = [
                f"(u64)first * {line.step}",
                *(f"(u64){name(value)} * {sign}" for sign, value in line.terms),
            ]
            index = " + ".join([*terms, *[str(line.offset)] * bool(line.offset)])
            pointer = f"GLOBAL const {stored_type(array.type)} *"
            source = code.let(pointer, f"{array.name} first", f"&{memory.element(array, f'(i64)({index})')}")
            self._sources.append((fetch, source, _alignment(fetch.record_bytes * lanes)))
        aligned = " && ".join(f"(u64){source} % {size} == 0" for _, source, size in self._sources)
        self.is_aligned = code.let("bool", "is_aligned", aligned)

    def fetch(self, records: int) -> dict[ir.Value, str]:
        """For a whole tile, if `is_aligned`. Gives an expression for each load, in terms of `record`."""
        code, values = self._code, {}
        for fetch, source, size in self._sources:
            type, count, step = stored_type(fetch.array.type), size // fetch.array.unit, fetch.line.step
            vector, held = f"{type}x{count}", code.name(fetch.array.name)
            code.define(
                f"typedef struct __attribute__((aligned({size}))) {{ {type} at[{count}]; }} {vector};"
            )
            code.line(f"{type} {held}[{records * step}];")
            with code.unrolled("i", records * step, count):
                code.line(f"const u32 record = i / {step}, slot = {slot_of(records, self._lanes)};")
                start = f"{source} + ((u64)offset + slot) * {step} + i % {step}"
                code.line(f"const {vector} vector = *(GLOBAL const {vector} *)({start});")
                with code.unrolled("j", count):
                    code.line(f"{held}[i + j] = vector.at[j];")
            for value, place in fetch.loads.items():
                element = f"{held}[record * {step} + {place}]" if step > 1 else f"{held}[record]"
                values[value] = element + " != 0" * (value.type is Type.BOOL)
        return values
