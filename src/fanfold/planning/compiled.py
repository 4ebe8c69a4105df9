"""A job as a kernel, loaded on each of its devices."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from fanfold import dlpack, partials, reducers
from fanfold.compiler import ir
from fanfold.compiler.binding import Roots
from fanfold.devices.cpu import Cpu
from fanfold.devices.cpu.cores import usable_cores
from fanfold.devices.protocol import Arguments, Device, Partial, Plan, Program
from fanfold.devices.selection import Reinforced, near
from fanfold.errors import InputError
from fanfold.inputs.source import Source
from fanfold.partials import crew
from fanfold.partials.formats import Columns
from fanfold.planning.call import Call
from fanfold.planning.pausing import collector_paused
from fanfold.planning.translations import Translated, translated
from fanfold.scheduling.latecomers import Latecomers
from fanfold.scheduling.work import Loaded


class KernelWork:
    """All that running needs. A rank of a cluster has this much of a job, and no mapper."""

    sequential = False

    def __init__(
        self,
        entry: Translated,
        arguments: Arguments,
        devices: Sequence[Device],
        positions: int | None,
        in_pieces: bool = False,
    ) -> None:
        self.entry = entry
        self.arguments = arguments
        self.outline = entry.outline
        self.cost, self.stops, self.rates, self.overheads = (
            entry.cost,
            entry.stops,
            entry.rates,
            entry.overheads,
        )
        self._devices = devices = near(arguments, devices)
        self._plan = plan = Plan(entry.translation.kernel, arguments, positions, in_pieces, entry.name)
        self.latecomers: Latecomers[Partial] | None = None
        if len(devices) > 1:
            self.latecomers = Latecomers(
                plan.kernel, functools.partial(_loaders, plan, lambda: devices), entry.usage
            )
            name, program = self.latecomers.first()
        else:
            name, program = devices[0].name, devices[0].load(plan)
            if type(devices[0]) is Reinforced:
                reserves = functools.partial(_loaders, plan, devices[0].reserves)
                self.latecomers = Latecomers(plan.kernel, reserves, entry.usage)
        self.programs = [Loaded(name, program)]
        self._combiner = cast(Program, program) if len(devices) == 1 else None

    @property
    def has_one_device(self) -> bool:
        return len(self._devices) == 1

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        """For several devices, on the CPU: any of them may have failed or stalled, and all wait for this."""
        if self._combiner is None:
            self._combiner = self._cpu().load(self._plan)
        return self._combiner.combine(fold, left, right)

    @functools.cached_property
    def _host_threads(self) -> int:
        """For merging and finishing."""
        return self._cpu().threads or usable_cores()

    def _cpu(self) -> Cpu:
        return next((each for each in self._devices if isinstance(each, Cpu)), Cpu())

    def merge(self, *parts: Partial) -> Partial:
        with crew.of(self._host_threads):
            return partials.merge(self.outline.accumulators, parts, self.combine, self.outline.owners)

    def decided_at(self, partial: Partial) -> int | None:
        return partials.decided_at(self.outline.accumulators, partial)


class CompiledWork(KernelWork):
    def __init__(
        self,
        call: Call,
        source: Source,
        devices: Sequence[Device],
        positions: int | None,
        in_pieces: bool = False,
    ) -> None:
        self.roots = Roots(source=source, mapper=call.mapper, params=call.params, reducer=call.reducer)
        # Other devices may take minutes to load, and make garbage all the while.
        is_quick = len(devices) == 1 and isinstance(devices[0], Cpu)
        with collector_paused() if is_quick else contextlib.nullcontext():
            super().__init__(*translated(self.roots, call.nested), devices, positions, in_pieces)

    def arguments_for(self, source: Source) -> Arguments:
        arguments = self.entry.translation.rebind(self.roots._replace(source=source), self.arguments)
        if arguments is None:
            raise InputError(
                "a batch needs different code from the first: the type or shape of its records has changed."
            )
        dlpack.fetch(arguments, [device.name for device in self._devices])
        return arguments

    def finish(self, partial: Partial) -> Any:
        with crew.of(self._host_threads):
            return reducers.finish(self.roots.reducer, self.outline, partial, self.combine)

    def explain(self) -> str:
        from fanfold.planning.explanation import explain  # few jobs have a use for all that this loads

        programs = {device.name: device.load(self._plan) for device in self._devices}
        return explain(self.roots, self.entry.translation, programs)


def _loaders(plan: Plan, devices: Callable[[], Sequence[Device]]) -> dict[str, Callable[[], Program]]:
    return {device.name: functools.partial(device.load, plan) for device in devices()}
