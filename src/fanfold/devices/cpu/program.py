"""A plan made ready for the CPU, and the accumulators that threads feed."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.failures import exception_for
from fanfold.devices.cpu import frame, stalls
from fanfold.devices.cpu.accumulators.placed import PlacedTally, sheets_for
from fanfold.devices.cpu.accumulators.tally import Tally, open_feeders
from fanfold.devices.cpu.kernels import Prepared, prepare
from fanfold.devices.cpu.native import Native
from fanfold.devices.cpu.rerun import CpuRerun
from fanfold.devices.cpu.targets import Target, is_runnable
from fanfold.devices.cpu.variants import Variant
from fanfold.devices.protocol import (
    Arguments,
    CancelFlag,
    Cancelled,
    Partial,
    Plan,
    RecordFailed,
    Rerun,
    Span,
)
from fanfold.errors import DeviceError
from fanfold.native import jit
from fanfold.partials.formats import Columns

if TYPE_CHECKING:
    from fanfold.devices.cpu.blueprint import Blueprint
    from fanfold.partials.keyed import Gatherer


class CpuProgram:
    def __init__(self, plan: Plan, target: Target, threads: int) -> None:
        self.workers = threads
        self.accumulators, self._owners = plan.kernel.accumulators, plan.kernel.owners
        self._kernel = prepared = prepare(plan.kernel, target, plan.name)
        self._prepared, self._variant = self._choose(plan.arguments, plan.positions)
        self.grain = self._variant.width
        # A shared scan costs as much for part of a gang as for all of it, so a thread's share is not cut up.
        if plan.positions is not None and self._prepared is prepared:
            self.grain = min(self.grain, 1 << max(plan.positions // threads, 1).bit_length() - 1)
        self._arguments = plan.arguments  # `packed` has their addresses
        self.packed = self.pack(plan.arguments)
        # Code for another processor can be explained, but not opened.
        if is_runnable(target):
            self.sheets = sheets_for(self._prepared.native(self._variant).interface.feeders, plan.positions)

    def _choose(self, arguments: Arguments, positions: int | None) -> tuple[Prepared, Variant]:
        share = None if positions is None else -(-positions // self.workers)
        prepared = self._kernel.suited_to(arguments, share)
        return prepared, prepared.traits.variant(arguments, share)

    @property
    def has_variants(self) -> bool:
        return self._kernel.traits.has_variants

    def suits(self, arguments: Arguments, positions: int) -> bool:
        """Whether such a job would be given this very code."""
        return self._choose(arguments, positions) == (self._prepared, self._variant)

    @property
    def frame_slots(self) -> int:
        return self._prepared.native(self._variant).frame_slots

    def with_arguments(self, arguments: Arguments | None) -> CpuProgram:
        """The same code. With None, it can only run spans that bring their own."""
        other = object.__new__(CpuProgram)
        packed = b"" if arguments is None else self.pack(arguments)
        vars(other).update(vars(self), _arguments=arguments, packed=packed, sheets={})
        return other

    def reruns(self) -> Callable[[], Rerun]:
        return functools.partial(CpuRerun, self.with_arguments(None))

    def pack(self, arguments: Arguments) -> bytes:
        if self._variant.rows is not None and not self._prepared.traits.allows(self._variant, arguments):
            raise DeviceError("a span divides positions by a negative number, unlike its plan")
        return self._prepared.packer.pack(arguments)

    def open(self, cancel: CancelFlag) -> CpuAccumulator:
        return CpuAccumulator(self, self._prepared.native(self._variant), cancel)

    def gatherer(self, place: int) -> Gatherer:
        from fanfold.partials.keyed import Gatherer

        return Gatherer(self.accumulators, self._owners, place, self.combine, self.workers)

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        from fanfold.devices.cpu.accumulators.folds import CHUNK

        native, place = self._prepared.native(self._variant), self.accumulators.index(fold)
        memory, never = frame.zeros(native.frame_slots), CancelFlag(0)
        present, *columns = native.interface.pairs[place].views(memory)
        count = len(left[0]) if left else 0
        results = tuple(np.empty(count, column.dtype) for column in columns)
        for start in range(0, count, CHUNK // 2):
            size = min(CHUNK // 2, count - start)
            present.fill(True)
            for column, a, b in zip(columns, left, right, strict=True):
                column[0 : 2 * size : 2], column[1 : 2 * size : 2] = a[start:][:size], b[start:][:size]
            if native.pairs[place](frame.address_of(memory), self.packed, ctypes.addressof(never), size):
                raise _failure(native, memory).exception
            for result, column in zip(results, columns, strict=True):
                result[start : start + size] = column[:size]
        return results

    def blueprint(self) -> Blueprint:
        """A fresh one, of which no code has been written."""
        return self._prepared.blueprint(self._variant)

    def explain(self) -> str:
        from fanfold.compiler.printer import format_kernel

        prepared, variant = self._prepared, self._variant
        rows = "" if variant.rows is None else ", within rows"
        heading = f"{prepared.target.name} code for {prepared.target.cpu}, in gangs of {variant.width}{rows}:"
        assembly = jit.compile_assembly(self.blueprint().source(), prepared.target)
        return "\n".join([format_kernel(prepared.kernel), heading, assembly])


class CpuAccumulator:
    def __init__(self, program: CpuProgram, native: Native, cancel: CancelFlag) -> None:
        self._program = program
        self._native = native
        self._cancel = cancel
        self._memory = frame.zeros(native.frame_slots)
        self._addresses = frame.address_of(self._memory), ctypes.addressof(cancel)
        self._tallies = self._open_tallies()
        self._tending = [tally for tally in self._tallies if _tends_feeds(type(tally))]
        self._placed = {place: each for place, each in enumerate(self._tallies) if type(each) is PlacedTally}

    def _open_tallies(self) -> list[Tally]:
        feeders = self._native.interface.feeders
        if any(isinstance(each, ir.Dictionary) for each in self._program.accumulators):
            from fanfold.devices.cpu.accumulators.fillings import open_tallies  # which loads much else

            return open_tallies(feeders, self._memory, self._program.gatherer)
        opened = open_feeders(feeders, self._memory)
        return [opened[feeder] for feeder in feeders]

    def feed(self, span: Span) -> None:
        packed = self._program.packed if span.arguments is None else self._program.pack(span.arguments)
        for tally in self._tallies:
            tally.before_feed()
        for place, placed in self._placed.items():
            placed.place(span.start, span.stop, self._program.sheets.get(place))
        run = self._run if self._native.interface.watcher is None else self._run_watched
        status = run(span, packed)
        if status:
            raise self._error(status)
        for tally in self._tallies:
            tally.after_feed(span.start)

    def run_whole(self, packed: bytes, positions: int) -> Partial:
        """Feed a job's every position, and drain. Stalls are not looked into: the caller will not wait."""
        native, tallies = self._native, self._tallies
        if native.interface.watcher is not None:
            self._memory[native.interface.watcher] = stalls.UNHEEDED
        for tally in self._tending:
            tally.before_feed()
        if self._placed:
            for placed in self._placed.values():
                placed.place_all(positions)
        memory, cancel = self._addresses
        if status := native.feed(memory, packed, cancel, 0, positions):
            raise self._error(status)
        for tally in self._tending:
            tally.after_feed(0)
        return tuple([tally.drain() for tally in tallies])

    def drain(self) -> Partial:
        return tuple([tally.drain() for tally in self._tallies])

    def _run(self, span: Span, packed: bytes) -> int:
        memory, cancel = self._addresses
        status: int = self._native.feed(memory, packed, cancel, span.start, span.stop)
        return status

    def _run_watched(self, span: Span, packed: bytes) -> int:
        interface = self._native.interface
        watcher = stalls.Watcher(
            span, interface.width, interface.stops, lambda: self._program.open(self._cancel)
        )
        report = stalls.Report(watcher.report)
        self._memory[interface.watcher] = ctypes.c_int64.from_buffer(report).value
        status = self._run(span, packed)
        if watcher.error is not None:
            raise watcher.error
        if status == frame.Status.ABANDONED:  # accumulators that stop take no harm from a row twice
            return self._run_watched(Span(span.start, watcher.cleared, span.arguments), packed)
        return status

    def _error(self, status: int) -> BaseException:
        if status == frame.Status.HOST_FAILED:
            return next(filter(None, (tally.error() for tally in self._tallies)))
        if status == frame.Status.CANCELLED:
            return Cancelled()
        if status == frame.Status.OUT_OF_MEMORY:
            return MemoryError("no memory is left for the values that the job collects")
        return _failure(self._native, self._memory)


def _tends_feeds(kind: type[Tally]) -> bool:
    return kind.before_feed is not Tally.before_feed or kind.after_feed is not Tally.after_feed


def _failure(native: Native, memory: frame.Memory) -> RecordFailed:
    check = native.interface.checks[int(memory[frame.FAILED_CHECK])]
    numbers = [
        frame.column(memory[slot : slot + 1], operand.type).item()
        for slot, operand in enumerate(check.operands, frame.FAILED_OPERANDS)
    ]
    return RecordFailed(
        int(memory[frame.FAILED_POSITION]), exception_for(check.failure, numbers), check.location
    )
