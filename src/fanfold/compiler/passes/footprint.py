"""Which bytes of each array a span of positions can read, so that a device is sent only those.

It ignores the conditions of branches and checks, so it also holds for the kernel after any pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.addresses import Delimited
from fanfold.compiler.passes import intervals
from fanfold.compiler.passes.intervals import FULL, Interval


def extent(array: NDArray[Any]) -> range:
    """The offsets from the first element within which all its bytes lie."""
    if not array.size:
        return range(0)
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return range(
        sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches) + array.itemsize
    )


class Footprint:
    """Make one for a kernel. Asking it costs a few microseconds for each operation in an index."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        places = {each: place for place, each in enumerate(kernel.arguments) if isinstance(each, ir.Array)}
        self.places = tuple(places.values())  # of the arrays among the arguments
        self._indexes: dict[int, list[ir.Value]] = {place: [] for place in places.values()}
        self._texts: set[int] = set()
        for array, load in _loads(kernel.body):
            self._indexes[places[array]].append(load.index)
            if isinstance(load.buffer, ir.AddressOf):
                self._texts.add(places[array])
        folds = [each for each in kernel.accumulators if isinstance(each, ir.Fold)]
        # The places of the arrays that reducers' functions read. Any span may read all of them.
        self.folded = frozenset(places[array] for fold in folds for array, _ in _loads(fold.body))
        self._steps = _steps_to(kernel.body, {index for each in self._indexes.values() for index in each})

    def of(self, arguments: Sequence[Any], start: int, stop: int) -> dict[int, range]:
        """For each array's place among the arguments: offsets in bytes from its first element.

        They are within its `extent`. Text may also be read for `ir.TEXT_PADDING` bytes past their end.
        """
        known = _Known({self._kernel.position: Interval(start, stop - 1)})
        for parameter, argument in zip(self._kernel.arguments, arguments, strict=True):
            if isinstance(parameter, ir.Value) and parameter.type.is_integer:
                known[parameter] = Interval(int(argument), int(argument))
        for step in self._steps:
            known.learn(step)
        reached = {place: self._reach(place, arguments[place], known) for place in self._indexes}
        for place in self._texts - self.folded:
            reached[place] = _delimited(arguments, place, reached) or reached[place]
        return reached

    def _reach(self, place: int, array: NDArray[Any], known: _Known) -> range:
        whole, parameter = extent(array), self._kernel.arguments[place]
        if place in self._texts or place in self.folded:
            return whole
        assert isinstance(parameter, ir.Array)
        indexes = [known[index] for index in self._indexes[place]]
        low = min((index.low * parameter.unit for index in indexes), default=whole.stop)
        high = max((index.high * parameter.unit + array.itemsize for index in indexes), default=whole.start)
        return range(max(low, whole.start), min(high, whole.stop)) or range(0)


def _delimited(arguments: Sequence[Any], place: int, reached: dict[int, range]) -> range | None:
    """The texts that start and end at the offsets which the span reads."""
    data = arguments[place]
    offsets = data.offsets if isinstance(data, Delimited) else None
    read = [reach for other, reach in reached.items() if arguments[other] is offsets and reach]
    if offsets is None or not read:
        return None
    first, last = min(reach.start for reach in read), max(reach.stop for reach in read) - 1
    start, stop = int(offsets[first // offsets.itemsize]), int(offsets[last // offsets.itemsize])
    # Never empty, since the padding after an empty text may be read too.
    return range(max(min(start, stop - 1), 0), min(max(stop, 1), data.size))


def _loads(block: ir.Block) -> list[tuple[ir.Array, ir.Load]]:
    loads = (statement for statement in ir.walk(block) if isinstance(statement, ir.Load))
    targets = ((getattr(load.buffer, "target", load.buffer), load) for load in loads)
    return [(target, load) for target, load in targets if isinstance(target, ir.Array)]


# A value, how it is computed, and from what. Besides opcodes, there are "either" and "below".
_Step = tuple[ir.Value, str, tuple[ir.Value, ...]]


def _steps_to(block: ir.Block, wanted: set[ir.Value]) -> list[_Step]:
    needed = []
    for step in reversed(_integer_steps(block)):
        if step[0] in wanted:
            needed.append(step)
            wanted.update(step[2])
    return needed[::-1]


def _integer_steps(block: ir.Block) -> list[_Step]:
    steps: list[_Step] = []
    for statement in block.statements:
        if isinstance(statement, ir.Loop | ir.Spread) and statement.count is not None:
            steps.append((statement.index, "below", (statement.count,)))
        for inner in ir.blocks_of(statement):
            steps += _integer_steps(inner)
        match statement:
            case ir.If(results, _, then, otherwise):
                for result, *arms in zip(results, then.outputs, otherwise.outputs, strict=True):
                    steps.append((result, "either", tuple(arms)))
            case ir.Op(result, "select", operands):
                steps.append((result, "either", operands[1:]))
            case ir.Op(result, opcode, operands) if not operands[0].type.is_float:
                steps.append((result, opcode, operands))
    return [step for step in steps if step[0].type.is_integer]


class _Known(dict[ir.Value, Interval]):
    def __missing__(self, value: ir.Value) -> Interval:
        if isinstance(value, ir.Constant):
            return Interval(int(value.number), int(value.number))
        return FULL[value.type]

    def learn(self, step: _Step) -> None:
        result, opcode, operands = step
        known = tuple(self[operand] for operand in operands)
        a, b = known[0], known[-1]
        found: Interval | None
        match opcode:
            case "either":
                arms = [self[operand] for operand in operands if not isinstance(operand, ir.Undefined)]
                found = arms[0].join(arms[-1]) if arms else None
            case "below":
                found = Interval(0, max(a.high - 1, 0))
            case "convert":
                found = intervals.converted(a, result.type)
            case "mod" if 0 < b.low == b.high and a.low // b.low == a.high // b.low:
                found = Interval(a.low % b.low, a.high % b.low)
            case _:
                found = intervals.integer_result(opcode, result.type, known)
        if found is not None:
            self[result] = found
