"""A program's code, kept without its arguments, to run whole jobs on the calling thread."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanfold.compiler import ir
from fanfold.devices.protocol import Arguments, CancelFlag, Cancelled, Partial
from fanfold.partials.formats import Combine

if TYPE_CHECKING:
    from fanfold.devices.cpu.program import CpuProgram

_MOST_KEPT_SLOTS = 1 << 13


class CpuRerun:
    """A `protocol.Rerun`. Opening an accumulator costs more than a short job, so a small one is kept."""

    def __init__(self, program: CpuProgram) -> None:
        self.cancel = CancelFlag()
        self._program = program
        self._combine = program.combine
        self._has_variants = program.has_variants
        self._kept = None
        if program.frame_slots + sum(map(_table_slots, program.accumulators)) <= _MOST_KEPT_SLOTS:
            self._kept = program.open(self.cancel)

    def run(self, arguments: Arguments, positions: int) -> tuple[Partial, Combine]:
        if self._has_variants and not self._program.suits(arguments, positions):
            raise Cancelled
        if self._kept is not None:
            return self._kept.run_whole(self._program.pack(arguments), positions), self._combine
        program = self._program.with_arguments(arguments)
        return program.open(self.cancel).run_whole(program.packed, positions), program.combine


def _table_slots(accumulator: ir.Accumulator) -> int:
    """Roughly. One that grows, or that combines with the job's own arguments, is too large to keep."""
    match accumulator:
        case ir.Sum():
            return accumulator.keys or 0
        case ir.Least():
            return (accumulator.keys or 1) * accumulator.keep
    return _MOST_KEPT_SLOTS + 1
