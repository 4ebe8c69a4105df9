"""Runs a block for each position of a range, a gang at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from fanfold.compiler import ir
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.codegen import clearance
from fanfold.devices.cpu.codegen.gang import Escape, Gang, Routine, Storage
from fanfold.devices.cpu.codegen.hot import usual_bits
from fanfold.devices.cpu.codegen.lines import Line
from fanfold.devices.cpu.codegen.statements import run_block
from fanfold.devices.cpu.codegen.widths import parses_text
from fanfold.devices.cpu.codegen.words import Word
from fanfold.structs import dataclass

# A body of at most this many statements gets a second copy, without masks, for full gangs. Not so one
# that parses text, whose loads take code for each lane.
_COPIED_STATEMENTS = 120
_HIGH_HALF = 32


@dataclass(frozen=True)
class Rows:
    """Positions in rows of `length`. No gang crosses a row's end, so its quotients are uniform."""

    length: ir.Value
    quotients: frozenset[ir.Value]
    remainders: frozenset[ir.Value]


@dataclass(frozen=True)
class Sweep:
    routine: Routine
    width: int
    position: ir.Value
    body: ir.Block
    record: int  # the slot where a failure is left
    words: Mapping[ir.Value, Word]
    storage: dict[ir.Local, Storage]
    rows: Rows | None = None
    # Whether the accumulators have all stopped, because of records before a position.
    stopped: Callable[[Word], Word] | None = None
    owner: Word | None = None  # as in an `Escape`

    def run(self, start: Word, stop: Word) -> Word:
        """Whether a record failed.

        The first lane to fail may not be the lowest that would. So a failure only brings the end forward
        to itself, and its gang runs again, until what is left runs clean.
        """
        code = self.routine.code
        position, end = code.holding(start), code.holding(stop)
        reach = code.holding(start.like(clearance.FURTHEST))
        escape, done = Escape(self.record, code.label("failed"), self.owner), code.label("swept")
        highs = _high_halves(self.body, self.position)
        uniform = highs | (self.rows.quotients if self.rows else frozenset())
        varying = varying_values(self.body, {self.position}, uniform)
        mask_bits = usual_bits(self.body, varying)
        preset = uniform | (self.rows.remainders if self.rows else frozenset())

        with code.loop("stretch") as stretches:
            begin, limit = position.get(), end.get()
            stretches.leave_unless(begin.lt(limit))
            words = dict(self.words)
            if highs:
                limit = limit.intrinsic("smin", (begin | ((1 << _HIGH_HALF) - 1)) + 1)
                words.update(dict.fromkeys(highs, begin >> _HIGH_HALF))
            if self.rows:
                length = self._row_length(self.rows)
                column = begin.binary("urem", length)
                limit = begin + (limit - begin).intrinsic("umin", length - column)
                words.update(dict.fromkeys(self.rows.quotients, begin.binary("udiv", length)))

            def gang_at(first: Word) -> Gang:
                gang = Gang(self.routine, self.width, first, escape, self.storage, varying, mask_bits)
                gang.preset, gang.words = preset, dict(words)
                gang.count_from(self.position, first)
                for remainder in self.rows.remainders if self.rows else ():
                    gang.count_from(remainder, first + (column - begin))
                return gang

            def gangs(limit: Word, *, masked: bool, foreseen: Mapping[ir.Value, Line] | None = None) -> None:
                with code.loop("gang") as loop:
                    first = position.get()
                    loop.leave_unless(first.lt(limit) if masked else first.le(limit - self.width))
                    self.routine.poll()
                    if self.stopped is not None:
                        with code.when(self.stopped(first), likely=False):
                            code.escape(done)
                    gang = gang_at(first)
                    gang.foreseen = clearance.moved_on(foreseen or {}, first - begin)
                    if masked:
                        gang.keep_first(limit - first)
                    run_block(gang, self.body)
                    position.set(
                        (first + self.width).intrinsic("smin", limit) if masked else first + self.width
                    )

            is_short = sum(1 for _ in ir.walk(self.body)) <= _COPIED_STATEMENTS
            is_copied = self.width == 1 or (is_short and not parses_text(self.body, varying))
            if is_copied and self.width > 1 and clearance.is_worth_foreseeing(self.body, self.position):
                # The reach doubles while all is clear, and halves down to the one gang where it is not.
                count = (limit - begin).intrinsic("umin", reach.get()) & -self.width
                with code.when(count.ne(0), likely=True):
                    clear, foreseen = clearance.foresee(gang_at(begin), self.body, count)
                    with code.when(clear, likely=True):
                        gangs(begin + count, masked=False, foreseen=foreseen)
                        reach.set(
                            reach.get().intrinsic("umax", (count * 2).intrinsic("umin", clearance.FURTHEST))
                        )
                        code.escape(stretches.head)
                    reach.set((count >> 1).intrinsic("umax", self.width))
                    with code.when(count.gt(self.width)):
                        code.escape(stretches.head)
                limit = limit.intrinsic("smin", begin + self.width)
            elif is_copied:
                gangs(limit, masked=False)
            if self.width > 1:
                gangs(limit, masked=True)
            code.escape(stretches.head)
            code.enter(escape.label)
            end.set(self.routine.frame.slot(self.record + frame.FAILED_POSITION).load("i64"))
        code.enter(done)
        failed = end.get().lt(stop)
        return failed if self.stopped is None else failed & ~self.stopped(end.get())

    def _row_length(self, rows: Rows) -> Word:
        if isinstance(rows.length, ir.Constant):
            return self.routine.code.constant("i64", rows.length.number)
        return self.routine.arguments[rows.length].intrinsic("umax", 1)


def _aliases(body: ir.Block, value: ir.Value) -> set[ir.Value]:
    """The value, and its conversions between i64 and u64."""
    aliases = {value}
    for op in ir.walk(body):
        if isinstance(op, ir.Op) and op.opcode == "convert" and op.operands[0] in aliases:
            if op.result.type in (Type.I64, Type.U64):
                aliases.add(op.result)
    return aliases


def _high_halves(body: ir.Block, position: ir.Value) -> frozenset[ir.Value]:
    """The results of `position >> 32`, which start a random generator's counter."""
    positions = _aliases(body, position)
    return frozenset(
        op.result
        for op in ir.walk(body)
        if isinstance(op, ir.Op) and op.opcode == "shr" and op.operands[0] in positions
        if isinstance(op.operands[1], ir.Constant) and op.operands[1].number == _HIGH_HALF
    )


def find_rows(kernel: ir.Kernel) -> list[Rows]:
    """The ways in which the kernel divides its position by an argument or a constant."""
    positions = _aliases(kernel.body, kernel.position)
    found: dict[object, tuple[ir.Value, set[ir.Value], set[ir.Value]]] = {}
    divisions = [
        op
        for op in ir.walk(kernel.body)
        if isinstance(op, ir.Op)
        and op.opcode in ("floordiv", "mod", "shr", "and")
        and op.operands[0] in positions
    ]
    wide = [
        each for each in kernel.arguments if isinstance(each, ir.Value) and each.type in (Type.I64, Type.U64)
    ]
    arguments = {alias: each for each in wide if divisions for alias in _aliases(kernel.body, each)}
    for op in divisions:
        length = _divisor(op, arguments)
        if length is not None:
            key = length.number if isinstance(length, ir.Constant) else length
            _, quotients, remainders = found.setdefault(key, (length, set(), set()))
            (quotients if op.opcode in ("floordiv", "shr") else remainders).add(op.result)
    return [Rows(length, frozenset(q), frozenset(r)) for length, q, r in found.values()]


def _divisor(op: ir.Op, arguments: Mapping[ir.Value, ir.Value]) -> ir.Value | None:
    operand = op.operands[1]
    if not isinstance(operand, ir.Constant):
        return arguments.get(operand) if op.opcode in ("floordiv", "mod") else None
    length = int(operand.number)
    if op.opcode == "shr":
        length = 1 << length if 0 <= length < _HIGH_HALF else 0
    elif op.opcode == "and":
        length = length + 1 if 0 < length < (1 << _HIGH_HALF) - 1 and (length + 1).bit_count() == 1 else 0
    return ir.Constant(Type.I64, number=length) if 0 < length < ir.MAX_POSITIONS else None
