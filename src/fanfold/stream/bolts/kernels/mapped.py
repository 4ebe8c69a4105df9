"""The engine for an ordinary fanfold mapper: each batch is a job."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fanfold.devices.gpu import Gpu
from fanfold.devices.python import Python
from fanfold.devices.selection import On
from fanfold.devices.selection import select as select_devices
from fanfold.errors import ArgumentError, CompileError, Error
from fanfold.inputs.arrays import Elements
from fanfold.inputs.constants import const
from fanfold.inputs.source import Made, Source
from fanfold.job import Job, prepare
from fanfold.running import Run
from fanfold.stream.bolts.kernels.engine import Outcome
from fanfold.stream.bolts.kernels.packing import Group, groups_of
from fanfold.stream.bolts.kernels.tagging import Tagged
from fanfold.stream.values import Values, as_list, select

_MOST_REFUSALS = 256


@dataclass(frozen=True, eq=False)
class _Part:
    source: Source
    start: np.int64
    length: int

    @property
    def types(self) -> tuple[str, ...]:
        return self.source.types

    def record(self, position: int) -> tuple[Any, ...]:
        return self.source.record(int(np.int64(position) + self.start))


class Mapped:
    def __init__(self, mapper: Callable[..., Any], params: Mapping[str, Any], on: On) -> None:
        devices = select_devices(on)
        self._job, self._on = Job(mapper, Tagged()), on
        self._is_compiled = not isinstance(devices, Python)
        if not isinstance(devices, Python) and len(devices) == 1 and isinstance(devices[0], Gpu):
            from fanfold.devices.gpu.batches import Batches  # which loads the code generator

            self._on = Batches(devices[0].open())
        self._params = dict.fromkeys(params)
        self._refusals: dict[tuple[str, ...], CompileError] = {}
        self._ragged = True  # until the mapper proves to need an array's length when it is compiled
        self.set_params(params)

    def set_params(self, params: Mapping[str, Any]) -> None:
        if unknown := params.keys() - self._params.keys():
            raise ArgumentError(f"the kernel has no param {unknown.pop()!r}: it has {list(self._params)}.")
        self._params = {**self._params, **{name: self._resident(value) for name, value in params.items()}}
        self._refusals.clear()

    def _resident(self, value: Any) -> Any:
        """Numbers stay run-time arguments, so that changing one does not recompile."""
        return value if _is_small(value) or not self._is_compiled else const(value)

    def pack(self, values: Values) -> tuple[Values, list[Group]]:
        if not self._is_compiled:
            return values, [Group(None, Elements(as_list(values)))]
        return values, list(groups_of(values, ragged=self._ragged))

    def run(self, packed: tuple[Values, list[Group]]) -> Outcome:
        values, groups = packed
        outcome, refusals = Outcome(), []
        for group in groups:
            if (refusal := self._run_group(values, group, outcome)) is not None:
                refusals.append(refusal)
        if len(refusals) == len(groups):
            outcome.refusal = refusals[0]
        return outcome

    def close(self) -> None:
        pass

    def _run_group(self, values: Values, group: Group, outcome: Outcome) -> Error | None:
        """Gives the error if the mapper cannot take tuples of this type."""
        places, source = group
        refusal = source if isinstance(source, Error) else self._attempt(source, group, outcome)
        if refusal is None:
            return None
        places = np.arange(len(values)) if places is None else places
        if self._ragged and len(by_length := list(groups_of(select(values, places), ragged=False))) > 1:
            self._ragged = False
            groups = [Group(places[each.places], each.source) for each in by_length]
            refusals = [self._run_group(values, each, outcome) for each in groups]
            self._ragged = all(refusals)
            return refusal if all(refusals) else None
        outcome.failures += [(place, refusal) for place in places.tolist()]
        return refusal

    def _attempt(self, source: Source, group: Group, outcome: Outcome) -> CompileError | None:
        if self._refusals and self._is_compiled and source.types in self._refusals:
            return self._refusals[source.types]
        try:
            self._run_around_failures(source, group, outcome)
        except CompileError as error:
            if len(self._refusals) < _MOST_REFUSALS:
                self._refusals[source.types] = error
            return error
        return None

    def _run_around_failures(self, source: Source, group: Group, outcome: Outcome) -> None:
        """A job ends at its lowest failing record, so the records on each side of that run as new jobs."""
        assert source.length is not None
        stretches = [(0, source.length)]
        while stretches:
            start, stop = stretches.pop()
            part = Made(_Part(source, np.int64(start), stop - start))
            run = prepare(self._job, (part,), self._params, self._on, None, False, None)
            try:
                parents, outputs = run.to_end()
            except Exception as error:
                if not isinstance(run, Run) or run.failed_at is None:
                    raise
                failed = start + run.failed_at
                _drop_record_number(error)
                outcome.failures.append(
                    (failed if group.places is None else int(group.places[failed]), error)
                )
                stretches += [each for each in ((failed + 1, stop), (start, failed)) if each[0] < each[1]]
            else:
                parents += start
                outcome.parts.append((parents if group.places is None else group.places[parents], outputs))


def _is_small(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_small, value))
    return isinstance(value, numbers.Number | np.generic | None) or callable(value)


def _drop_record_number(error: Exception) -> None:
    """A tuple's place in its batch means nothing to the user."""
    if location := error.__notes__.pop().partition(", ")[2]:
        error.add_note(location)
