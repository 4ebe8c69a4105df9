"""Cheap bookkeeping for a loop that lanes leave at different steps."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen.gang import Gang
from fanfold.devices.cpu.codegen.words import Word


class Running:
    """The lanes that are still in a loop. Each mask register is kept apart, as joining them takes time."""

    def __init__(self, gang: Gang, mask: Word) -> None:
        code, width = gang.code, gang.width
        element = code.mask_element(gang.mask_bits, width)
        lanes = min(code.target.register_bits // gang.mask_bits, width) if element == "i1" else width
        self._parts = [range(first, first + lanes) for first in range(0, width, lanes)]
        mask = mask.as_mask(element).broadcast(width)
        self._masks = [code.holding(mask.shuffle(part)) for part in self._parts]

    def get(self) -> Word:
        masks = [each.get() for each in self._masks]
        while len(masks) > 1:
            masks = list(map(Word.concatenate, masks[::2], masks[1::2]))
        return masks[0]

    def keep(self, conditions: Sequence[Word]) -> Word:
        """Gives whether any lane is left."""
        for variable, part in zip(self._masks, self._parts, strict=True):
            for condition in conditions:
                variable.set(variable.get() & condition.shuffle(part))
        return functools.reduce(operator.or_, [each.get() for each in self._masks]).any()


def conjuncts(block: ir.Block, condition: ir.Value) -> list[ir.Value]:
    for op in block.statements:
        if isinstance(op, ir.Op) and op.result is condition and op.opcode == "and":
            return [each for operand in op.operands for each in conjuncts(block, operand)]
    return [condition]


def fixed_step(gang: Gang, loop: ir.Loop, place: int) -> Word | None:
    """What is added at each step to a uniform counter. Lanes count for themselves sooner than copy it."""
    for op in loop.body.statements:
        if isinstance(op, ir.Op) and op.result is loop.body.outputs[place + 1] and op.opcode == "add":
            counter, step = op.operands
            if (
                counter is loop.carried[place]
                and counter not in gang.varying
                and isinstance(step, ir.Constant)
            ):
                return gang.word(step)
    return None
