"""A job as ordinary Python."""

from __future__ import annotations

from typing import Any

from fanfold.devices.python import Python, Tallied
from fanfold.inputs.source import Source
from fanfold.planning.call import Call
from fanfold.scheduling.work import Loaded


class PlainWork:
    sequential = True
    cost = None

    def __init__(self, call: Call, source: Source, device: Python) -> None:
        self.programs = [Loaded(device.name, device.load(call.mapper, call.reducer, source, call.params))]
        self.rates: dict[str, float] = {}
        self.stops = call.reducer.stops

    def arguments_for(self, source: Source) -> Source:
        return source

    def merge(self, left: Tallied, right: Tallied) -> Tallied:
        return left.absorb(right)

    def decided_at(self, partial: Tallied) -> int | None:
        return partial.decided_at

    def finish(self, partial: Tallied) -> Any:
        return partial.result()

    def explain(self) -> str:
        return "On python:\nNothing is compiled: the mapper runs as ordinary Python, on the calling thread."
