"""A job as ordinary Python."""

from __future__ import annotations

import functools
from typing import Any

from fanfold.devices.python import Python, PythonProgram, Tallied
from fanfold.inputs.source import Source
from fanfold.planning.call import Call
from fanfold.scheduling.work import Loaded


class PlainWork:
    cost = None
    latecomers = None

    def __init__(self, call: Call, source: Source, device: Python) -> None:
        self._program = device.load(call.mapper, call.reducer, source, call.params)
        self.programs = [Loaded(device.name, self._program)]
        self.sequential = device.processes == 1
        self.rates: dict[str, float] = {}
        self.overheads: dict[str, float] = {}
        self.stops = call.reducer.stops

    def arguments_for(self, source: Source) -> Source:
        return source

    def merge(self, *partials: Tallied) -> Tallied:
        return functools.reduce(Tallied.absorb, partials)

    def decided_at(self, partial: Tallied) -> int | None:
        return partial.tally.decided_at()

    def finish(self, partial: Tallied) -> Any:
        return partial.result()

    def resume(self, earlier: Tallied) -> None:
        """These records ran before, and may have done part of deciding the job."""
        if self.stops and isinstance(self._program, PythonProgram):
            self._program.earlier.append(earlier.tally)

    def close(self) -> None:
        self._program.close()

    def explain(self) -> str:
        place = "on the calling thread" if self.sequential else f"in {self._program.workers} processes"
        return f"On python:\nNothing is compiled: the mapper runs as ordinary Python, {place}."
