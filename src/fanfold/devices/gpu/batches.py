"""A GPU for a stream, which is many small jobs, one after another.

A batch goes to the device in one transfer, and its results come back in one. What a kernel needs besides,
such as its tables and the room for its outputs, stays there from one batch to the next.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.passes.footprint import extent
from fanfold.compiler.snapshot import is_unchanging
from fanfold.devices.gpu.feeding import GpuAccumulator
from fanfold.devices.gpu.kernels import blueprint_for
from fanfold.devices.gpu.program import GpuProgram
from fanfold.devices.gpu.runtime import windows
from fanfold.devices.gpu.runtime.arguments import Chunk
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.streams import Extent
from fanfold.devices.gpu.tallies import Launch
from fanfold.devices.protocol import CancelFlag, Plan, RecordFailed, Span
from fanfold.partials.formats import Columns

_KEPT_KERNELS = 8


@dataclass(frozen=True, eq=False)
class Batches:
    """A `protocol.Device` for one thread's jobs."""

    context: Context
    _kept: dict[object, _Batch] = field(default_factory=dict)  # the longest unused first

    @property
    def name(self) -> str:
        return self.context.name

    def load(self, plan: Plan) -> _Batch:
        key = blueprint_for(plan, self.context.capabilities)
        batch = self._kept.pop(key) if key in self._kept else _Batch(GpuProgram(plan, self.context))
        self._kept[key] = batch
        if len(self._kept) > _KEPT_KERNELS:
            del self._kept[next(iter(self._kept))]
        batch.rebind(plan)
        return batch


class _Batch(GpuAccumulator):
    """It is its own program, and runs each job as one span."""

    workers, grain = 1, ir.MAX_POSITIONS

    def __init__(self, program: GpuProgram) -> None:
        super().__init__(program, CancelFlag(0))

    def rebind(self, plan: Plan) -> None:
        self._program.rebind(plan)

    def open(self, cancel: CancelFlag) -> _Batch:
        return self

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        return self._program.combine(fold, left, right)

    def explain(self) -> str:
        return self._program.explain()

    def feed(self, span: Span) -> None:
        arguments = self._program.plan.arguments
        arrays = {place: each for place, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        lasting = {place: array for place, array in arrays.items() if is_unchanging(array)}
        passing = {
            place: windows.Part(array, extent(array))
            for place, array in arrays.items()
            if place not in lasting
        }
        placed = windows.whole(self._context, self._stream, lasting)
        placed |= windows.together(self._context, self._stream, passing)
        sent = tuple([placed.get(place, each) for place, each in enumerate(arguments)])
        try:
            self._feed_chunk(Chunk(span.start, span.stop, sent))  # type: ignore[arg-type]
        except RecordFailed:
            self.drain()
            raise

    def _fetch_ahead(self, launch: Launch) -> None:
        results = [each for tally in self._tallies for each in tally.results(launch)]
        self._stream.fetch([Extent(self._status, 0, self._status.size), *results])
