"""A job as a kernel, loaded on each of its devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fanfold import partials, reducers
from fanfold.compiler.frontend import Roots
from fanfold.devices.protocol import Arguments, Device, Partial, Plan
from fanfold.errors import InputError
from fanfold.inputs.source import Source
from fanfold.planning.call import Call
from fanfold.planning.explanation import describe_types
from fanfold.planning.translations import translated
from fanfold.scheduling.work import Loaded


class CompiledWork:
    sequential = False

    def __init__(self, call: Call, source: Source, devices: Sequence[Device], positions: int | None) -> None:
        self._roots = Roots(source=source, mapper=call.mapper, params=call.params, reducer=call.reducer)
        self._reducer = call.reducer
        entry, arguments = translated(self._roots, call.nested)
        self._translation = entry.translation
        self._arguments = arguments
        self.outline = entry.outline
        self.cost, self.stops, self.rates = entry.cost, entry.stops, entry.rates
        plan = Plan(entry.translation.kernel, arguments, positions)
        self._programs = [device.load(plan) for device in devices]
        self.programs = [
            Loaded(device.name, program) for device, program in zip(devices, self._programs, strict=True)
        ]
        self.combine = self._programs[0].combine

    def arguments_for(self, source: Source) -> Arguments:
        arguments = self._translation.rebind(self._roots._replace(source=source), self._arguments)
        if arguments is None:
            raise InputError(
                "a batch needs different code from the first: the type or shape of its records has changed."
            )
        return arguments

    def merge(self, left: Partial, right: Partial) -> Partial:
        return partials.merge(self.outline.accumulators, (left, right), self.combine, self.outline.owners)

    def decided_at(self, partial: Partial) -> int | None:
        return partials.decided_at(self.outline.accumulators, partial)

    def finish(self, partial: Partial) -> Any:
        return reducers.finish(self._reducer, self.outline, partial, self.combine)

    def explain(self) -> str:
        sections = [describe_types(self._roots, self._translation.emitted)]
        for loaded, program in zip(self.programs, self._programs, strict=True):
            sections.append(f"On {loaded.device}:\n{program.explain()}")
        return "\n\n".join(sections)
