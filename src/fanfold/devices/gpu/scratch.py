"""Global memory for the text that records make.

A record may make 64 MiB, which no device has for each of its threads. So a thread starts with little, and a
launch in which one needs more is tried again with more, and with fewer threads if need be.
"""

from __future__ import annotations

from dataclasses import replace

from fanfold.compiler import ir, survey
from fanfold.devices.gpu.codegen.blueprint import Blueprint
from fanfold.devices.gpu.codegen.sinks import Sink
from fanfold.devices.gpu.codegen.storage import Home
from fanfold.devices.gpu.tallies import Launch

_LEAST_ROOM = 1024


class TextScratch:
    def __init__(self, blueprint: Blueprint[Sink], budget: int) -> None:
        self._locals, self._budget = blueprint.storage.at(Home.ADDRESSED), budget
        self._most = max((local.size for local in self._locals), default=0)
        self.room = min(_LEAST_ROOM, self._most)  # of each local
        self.may_run_out = self.room < self._most
        # Any thread may run a fold's function, whether or not it has a record.
        folded = {
            local for block in survey.bodies_of(blueprint.kernel)[1:] for local in survey.locals_of(block)
        }
        self._may_idle = folded.isdisjoint(self._locals)

    @property
    def _thread_bytes(self) -> int:
        return len(self._locals) * (self.room + ir.TEXT_PADDING)

    def fitted(self, launch: Launch) -> tuple[Launch, int, int]:
        """A launch that keeps to the budget, its first thread to have memory, and the bytes of all."""
        threads, workers = launch.shape.threads, self._budget // max(self._thread_bytes, 1)
        if workers >= threads or not self._may_idle:
            groups = max(min(launch.groups, workers // threads), 1)
            return replace(launch, groups=groups), 0, groups * threads * self._thread_bytes
        first = launch.start % threads
        count = min(max(workers, 1), threads - first, launch.stop - launch.start)
        return replace(launch, stop=launch.start + count, groups=1), first, count * self._thread_bytes

    def grow(self, needed: int) -> None:
        self.room = min(max(4 * self.room, 2 * needed), self._most)

    def relax(self) -> None:
        """One long text should not cost the rest of the job its threads."""
        self.room = max(self.room * 3 // 4, min(_LEAST_ROOM, self._most))
