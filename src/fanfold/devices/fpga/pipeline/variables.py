"""The words of the IR's values as a pass sees them, and what is known of each."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set

from fanfold.compiler import ir
from fanfold.compiler.passes.intervals import FULL, Interval
from fanfold.compiler.passes.ranges import Ranges
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.operators.known import bits_of
from fanfold.devices.fpga.pipeline.arithmetic import known_of_integer, known_within
from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.netlist import (
    ONE,
    ZERO,
    Cell,
    Kind,
    Word,
    constant_word,
    narrowed,
    width_of,
)
from fanfold.devices.fpga.pipeline.ring import Path, Ring, Scope

_REPEATED_LEVELS = 2


class Variables:
    """If `held`, records only go round while the accumulators have no room."""

    def __init__(self, ranges: Ranges, uniform: Set[ir.Value], held: bool) -> None:
        self.logic = Logic()
        self.ranges = ranges
        self.uniform = uniform
        self.inputs: dict[object, Cell] = {}
        self.statics: dict[ir.Value, Cell] = {}
        self.everywhere: dict[ir.Value, Word] = {}  # what every pass has, whatever its path
        self.levels: dict[ir.Value, float] = {}  # of logic between those and the position
        self.knowns: dict[ir.Value, Known] = {}
        self.ring = Ring(self.logic, self.narrow, self.input("room", 1)[0] if held else ONE)
        self.path = Path(self.input("accepted", 1)[0], Scope())

    def input(self, key: str | ir.Value, width: int) -> Word:
        self.inputs[key] = self.logic.named(key if isinstance(key, str) else key.name, Kind.INPUT, width)
        return self.inputs[key].outputs

    def static(self, value: ir.Value) -> Word:
        if value not in self.statics:
            self.statics[value] = self.logic.named(value.name, Kind.STATIC, width_of(value))
        return self.narrow(value, self.statics[value].outputs)

    def narrow(self, value: ir.Value, word: Word) -> Word:
        return word if value.type.is_float else narrowed(word, *map(int, self.ranges.of(value)[:2]))

    def find(self, value: ir.Value) -> Word | None:
        """None if it is undefined."""
        if isinstance(value, ir.Constant):
            return constant_word(bits_of(value.number, value.type), width_of(value))
        if value in self.uniform:
            return self.static(value)
        if value in self.everywhere:
            return self.everywhere[value]
        return None if isinstance(value, ir.Undefined) else self.ring.find(self.path.scope, value)

    def read(self, value: ir.Value) -> Word:
        return self.find(value) or (ZERO,) * width_of(value)

    def define(self, value: ir.Value, word: Word | None) -> None:
        self.path.scope.words[value] = word and self.narrow(value, word)

    def repeat(self, value: ir.Value, word: Word, sources: Iterable[ir.Value], is_logic: bool) -> None:
        """What comes quickly from the position and params is made in every pass, and need not go round."""
        levels = [self.levels.get(each, math.inf) for each in sources if not self.is_steady(each)]
        if (level := max(levels, default=0) + is_logic) <= _REPEATED_LEVELS:
            self.everywhere[value], self.levels[value] = self.narrow(value, word), level

    def is_steady(self, value: ir.Value) -> bool:
        return isinstance(value, ir.Constant) or value in self.uniform

    def assign(self, targets: Iterable[ir.Value], sources: Iterable[ir.Value]) -> None:
        for target, word in zip(targets, list(map(self.find, sources)), strict=True):
            self.define(target, word)

    def known(self, value: ir.Value, here: Interval | None = None) -> Known:
        """`here` is what else the ranges say at the place where it is read."""
        type = value.type
        if isinstance(value, ir.Constant):
            return Known.constant(type, value.number)
        known = known_within(self.knowns.get(value) or Known.of(type), self.ranges.of(value))
        known = known_within(known, here or FULL[type])
        if type.is_float:
            return known
        return known_within(known_of_integer(self.read(value), type), Interval(known.low, known.high))

    def known_of_either(self, values: Iterable[ir.Value]) -> Known | None:
        knowns = [self.known(value) for value in values if not isinstance(value, ir.Undefined)]
        return knowns[0].join(knowns[-1]) if knowns else None
