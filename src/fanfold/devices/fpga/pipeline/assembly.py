"""A kernel's body, or a reducer's function, as a scheduled pipeline with its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fanfold.compiler import ir
from fanfold.compiler.passes.ranges import find_ranges
from fanfold.compiler.types import Type
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.pipeline.arithmetic import UnitKind, balance, trim_operands
from fanfold.devices.fpga.pipeline.liveness import live_cells
from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.lowering import Lowering
from fanfold.devices.fpga.pipeline.netlist import ZERO, Cell, Kind, Net, Word, constant_word, width_of
from fanfold.devices.fpga.pipeline.schedule import Schedule, schedule
from fanfold.devices.fpga.pipeline.staging import POSITION_BITS, Staged, stage
from fanfold.devices.fpga.pipeline.statements import Row
from fanfold.devices.fpga.pipeline.storage import Ram, Rom
from fanfold.devices.fpga.pipeline.views import View, power_of_two
from fanfold.devices.fpga.refusals import refuse_unbounded_data

# Records are numbered modulo twice the size of the buffer that puts them back in order.
TICKET_BITS = 10
# The copies of local arrays may take this much. Beyond it, fewer records are in flight than would fit.
_COPIES_BITS = 1 << 20


@dataclass(frozen=True, eq=False)
class Pipeline:
    """`inputs` and `statics` have only those that are read."""

    staged: Staged
    schedule: Schedule
    inputs: Mapping[object, Cell]
    statics: Mapping[ir.Value, Cell]
    running: Cell  # a static that is 0 while a reset flushes the stages
    outputs: Mapping[object, Cell]  # the first word of each is one bit, which a reset clears
    columns: Mapping[ir.Accumulator, tuple[Known, ...]]
    occupied: Net | None  # whether the first stage has a record that came round; None if none ever does

    @property
    def fields(self) -> list[ir.Load]:
        """The elements that come with each record."""
        return [load for load in self.staged.streamed if load.result in self.inputs]

    @property
    def filled_roms(self) -> list[Rom]:
        """Those that the host fills."""
        return [rom for rom in self.roms if not isinstance(rom.view.buffer, ir.Table)]

    @property
    def roms(self) -> list[Rom]:
        return list(dict.fromkeys(cell.detail for cell in self.schedule.stages if cell.kind is Kind.READ))

    @property
    def rams(self) -> list[Ram]:
        return list(dict.fromkeys(cell.detail for cell in self.schedule.stages if cell.kind is Kind.PORT))

    @property
    def copies(self) -> int:
        """Of each local array in RAM."""
        affordable = _COPIES_BITS // max(sum(ram.bits for ram in self.rams), 1)
        period = self.schedule.period
        return period if period <= affordable else max(power_of_two(affordable + 1) // 2, 1)


def mapper_pipeline(
    kernel: ir.Kernel, depth_of: Callable[[View], int], limits: Mapping[UnitKind, int]
) -> Pipeline:
    """Its outputs are "failure", and for each accumulator: valid, ticket, key, position, present, values."""
    lowering, staged = _start(kernel, kernel.body, depth_of, limits, kernel.position)
    logic, ring = lowering.logic, lowering.ring
    position = logic.named("position", Kind.PENDING, POSITION_BITS)
    high = lowering.static(staged.high)[: kernel.position.type.bits - POSITION_BITS - 2]
    lowering.repeat(kernel.position, (*position.outputs, *high, ZERO, ZERO), (), is_logic=False)
    for load in staged.streamed:
        lowering.define(load.result, lowering.input(load.result, width_of(load.result)))
    for fold in kernel.accumulators:
        if isinstance(fold, ir.Fold) and fold.keys is None:
            has_row = ir.Value(Type.BOOL, "has_row")
            lowering.kept[fold] = has_row, *(ir.Value(value.type, value.name) for value in fold.left)
            lowering.define(has_row, (ZERO,))
    lowering.block(staged.chip)

    kept = {fold: tuple(map(lowering.read, variables)) for fold, variables in lowering.kept.items()}
    running = logic.named("running", Kind.STATIC, 1)
    occupied = ring.close(running.outputs[0]) if ring.entries else None
    logic.settle(position, _tag(lowering, "position", POSITION_BITS, occupied))
    ticket = _tag(lowering, "ticket", TICKET_BITS, occupied) if occupied else ()

    def output(name: str, valid: Net, *words: Word) -> Cell:
        logic.name = name
        return logic.cell(Kind.OUTPUT, ((logic.both(valid, running.outputs[0]),), *words), 0)

    outputs: dict[object, Cell] = {}
    if lowering.failed != ZERO:
        outputs["failure"] = output("failure", lowering.failed, position.outputs)
    for accumulator in kernel.accumulators:
        row, order, present = _merged(logic, lowering.rows[accumulator]), ticket[:0], constant_word(1, 1)
        if accumulator in kept:
            present, *words = kept[accumulator]
            row, order = Row(lowering.path.active, (), tuple(words)), ticket
        place = () if isinstance(accumulator, ir.Sum | ir.Least) else position.outputs
        if row:
            columns = lowering.columns.get(accumulator) or map(Known.of, column_types(accumulator))
            values = (word[: known.shape.width] for word, known in zip(row.values, columns, strict=True))
            outputs[accumulator] = output(
                accumulator.name, row.valid, order, row.key, place, present, *values
            )
    return _finish(lowering, staged, running, outputs, occupied)


def fold_pipeline(kernel: ir.Kernel, fold: ir.Fold, depth_of: Callable[[View], int]) -> Pipeline:
    """Its output is "result": failed, values."""
    lowering, staged = _start(kernel, fold.body, depth_of, {}, None)
    logic = lowering.logic
    for value in fold.left + fold.right:
        lowering.define(value, lowering.input(value, width_of(value)))
    lowering.block(staged.chip)
    running = logic.named("running", Kind.STATIC, 1)
    logic.name = "combined"
    words = (lowering.failed,), *map(lowering.read, staged.chip.outputs)
    return _finish(lowering, staged, running, {"result": logic.cell(Kind.OUTPUT, words, 0)}, None)


def column_types(accumulator: ir.Accumulator) -> tuple[Type, ...]:
    match accumulator:
        case ir.Sum():
            return (accumulator.type,)
        case ir.Fold():
            return tuple(value.type for value in accumulator.left)
    return accumulator.types


def _start(
    kernel: ir.Kernel,
    body: ir.Block,
    depth_of: Callable[[View], int],
    limits: Mapping[UnitKind, int],
    position: ir.Value | None,
) -> tuple[Lowering, Staged]:
    staged = stage(body, (each for each in kernel.arguments if isinstance(each, ir.Value)), position)
    refuse_unbounded_data(staged.chip)
    ranges = find_ranges(body, {kernel.position: (0, ir.MAX_POSITIONS - 1)})
    return Lowering(staged, ranges, depth_of, limits, may_go_round=position is not None), staged


def _merged(logic: Logic, rows: list[Row]) -> Row | None:
    """No pass gives one accumulator two rows."""
    if not rows:
        return None
    columns = zip(*((row.key, *row.values) for row in rows), strict=True)
    valids = [row.valid for row in rows]
    key, *values = (logic.choose(zip(valids, column, strict=True)) for column in columns)
    return Row(logic.any(valids), key, tuple(values))


def _tag(lowering: Lowering, name: str, width: int, occupied: Net | None) -> Word:
    """An input that stays with its record in every pass."""
    word = lowering.input(name, width)
    if occupied:
        lowering.logic.name = name
        register = lowering.ring.register(name, width)
        word = lowering.logic.mux(occupied, register.outputs, word)
        lowering.ring.feed(register, word)
    return word


def _finish(
    lowering: Lowering, staged: Staged, running: Cell, outputs: dict[object, Cell], occupied: Net | None
) -> Pipeline:
    lowering.units.connect()
    for cell in lowering.logic.cells:
        if cell.kind is Kind.OPERATOR:
            trim_operands(cell)
    cells = live_cells(lowering.logic, (occupied or ZERO, *lowering.watched))
    balance(cells)
    placed = schedule(cells)
    inputs = {key: cell for key, cell in lowering.inputs.items() if cell in placed.stages}
    statics = {value: cell for value, cell in lowering.statics.items() if cell in placed.stages}
    return Pipeline(staged, placed, inputs, statics, running, outputs, lowering.columns, occupied)
