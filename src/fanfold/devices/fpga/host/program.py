"""A design as a `Program`: spans in, partials out.

The hardware only says that some record failed, or that a search has some answer. The host gets what a
sequential loop would by running the records before that one again, until none of them fails or answers.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fanfold import partials
from fanfold.compiler import ir
from fanfold.compiler.interpreter import CheckFailed, Machine
from fanfold.compiler.printer import format_kernel
from fanfold.devices.fpga.accumulators import lower_spreads
from fanfold.devices.fpga.host.bus import Outgrown
from fanfold.devices.fpga.host.driver import EPOCH, Outcome
from fanfold.devices.fpga.host.links import Link
from fanfold.devices.fpga.registers import FIRST_ACCUMULATOR_SOURCE
from fanfold.devices.fpga.shell.collector import Collector
from fanfold.devices.protocol import Arguments, CancelFlag, Cancelled, Partial, Plan, RecordFailed, Span
from fanfold.errors import DeviceError
from fanfold.partials.formats import Columns, Part

_MOST_STREAMED_BYTES = 1 << 24
_MOST_HELD = 16


class FpgaProgram:
    workers = 1

    def __init__(self, plan: Plan, link: Link) -> None:
        self.plan, self.link, self.design = plan, link, link.design
        self.grain = link.grain
        self.cycles = 0

    def open(self, cancel: CancelFlag) -> _Accumulator:
        return _Accumulator(self, cancel)

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        try:
            return self.combine_or_fail(fold, left, right)
        except CheckFailed as failed:
            raise failed.exception from None

    def combine_or_fail(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        """For a fold of the plan's kernel, or of the hardware's."""
        own, theirs = self.plan.kernel.accumulators, self.design.blueprint.kernel.accumulators
        original = own[theirs.index(fold)] if fold in theirs else fold
        assert isinstance(original, ir.Fold)
        return Machine(self.plan.kernel, self.plan.arguments).combine_columns(original, left, right)

    def merged(self, parts: list[Partial]) -> Partial:
        return partials.merge(self.plan.kernel.accumulators, parts, self.combine)

    def facts(self) -> dict[str, bool | int | float | str]:
        return {"simulated": self.link.simulated, "cycles": self.cycles, "cores": self.link.cores}

    def explain(self) -> str:
        return f"{format_kernel(self.design.blueprint.kernel)}\n\n{self.design.axi_verilog(self.link.cores)}"


class _Accumulator:
    def __init__(self, program: FpgaProgram, cancel: CancelFlag) -> None:
        self._program, self._design, self._cancel = program, program.design, cancel
        self._driver = program.link.connect(impatient=True)
        self._held: list[Partial] = []

    def feed(self, span: Span) -> None:
        arguments = self._program.plan.arguments if span.arguments is None else span.arguments
        for start, stop in self._runs(span, arguments):
            decided = self._settle(arguments, start, stop)
            if len(self._held) > _MOST_HELD:
                self._held = [self.drain()]
            if decided:
                return

    def drain(self) -> Partial:
        held, self._held = self._held, []
        return self._program.merged(held)

    def _runs(self, span: Span, arguments: Arguments) -> Iterator[tuple[int, int]]:
        size = self._design.record_bytes
        longest = _MOST_STREAMED_BYTES // size if size else EPOCH - 1
        start = span.start
        while start < span.stop:
            stop = min(span.stop, start + longest, start - start % EPOCH + EPOCH)
            stop = start + self._design.blueprint.longest_run(arguments, start, stop)
            yield start, stop
            start = stop

    def _settle(self, arguments: Arguments, start: int, stop: int) -> bool:
        """Runs these records as a sequential loop would. Gives whether they decide the job."""
        # Records that failed or seemed to decide the job, each with whatever lies between it and the next.
        pending: list[tuple[int, int]] = []
        while True:
            outcome = self._run(arguments, start, stop)
            if outcome.complete:
                self._held.append(self._partial(outcome, arguments, start, stop))
                if self._is_decided():
                    return True
                if not pending:
                    return False
                start, stop = pending.pop()
                continue
            if outcome.failure is not None and stop - start == 1:
                raise self._replayed(arguments, start)
            suspect = outcome.failure
            if suspect is None:
                seen = self._partial(outcome, arguments, start, stop)
                suspect = partials.decided_at(self._program.plan.kernel.accumulators, seen)
            if suspect is None or not start <= suspect < stop:
                raise DeviceError(f"{self._driver.bus.name} stopped at a record that it was not given.")
            stretches = [(suspect + 1, stop), (suspect, suspect + 1), (start, suspect)]
            pending += [(low, high) for low, high in stretches if low < high]
            start, stop = pending.pop()

    def _run(self, arguments: Arguments, start: int, stop: int) -> Outcome:
        try:
            outcome = self._driver.run(arguments, start, stop, self._poll, hasty=stop - start > 1)
        except Outgrown:
            self._driver = self._program.link.connect(impatient=True)
            return self._run(arguments, start, stop)
        self._program.cycles += outcome.cycles
        return outcome

    def _is_decided(self) -> bool:
        if not self._design.stoppers:
            return False
        self._held = [self.drain()]
        return partials.decided_at(self._program.plan.kernel.accumulators, self._held[0]) is not None

    def _poll(self) -> None:
        if self._cancel.value:
            raise Cancelled

    def _partial(self, outcome: Outcome, arguments: Arguments, start: int, stop: int) -> Partial:
        try:
            return self._decoded(outcome, start)
        except CheckFailed as failed:
            error = failed
        # A reducer's function has failed. The record to blame is the last of the shortest run that shows it.
        good, bad = start, stop
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self._decoded(self._run(arguments, start, middle), start)
                good = middle
            except CheckFailed as failed:
                error, bad = failed, middle
        raise RecordFailed(bad - 1, error.exception, error.location)

    def _decoded(self, outcome: Outcome, start: int) -> Partial:
        # Each core's words stay in order, and apart from those of other cores.
        beats = outcome.beats[np.argsort(outcome.beats[:, 0], kind="stable")]
        sources = beats[:, 0] & 0xFFFF
        parts: list[Part] = []
        for place, accumulator in enumerate(self._design.accumulators):
            own = beats[sources == FIRST_ACCUMULATOR_SOURCE + place, 1:]
            if isinstance(accumulator, Collector):
                parts.append(accumulator.decode(own, start))
            else:
                parts.append(accumulator.decode(own[:, 0].copy(), start, self._program.combine_or_fail))
        return tuple(parts)

    def _replayed(self, arguments: Arguments, position: int) -> Exception:
        """The hardware keeps no message, so the reference interpreter runs the record again."""
        # As loops, inner sums have the hardware's limit, and hold no rows in memory.
        kernel = lower_spreads(self._program.plan.kernel)
        try:
            Machine(kernel, arguments, self._poll).record(position)
        except CheckFailed as failed:
            return RecordFailed(position, failed.exception, failed.location)
        return DeviceError(
            f"record {position:,} failed on {self._driver.bus.name}, but does not on the host."
        )
