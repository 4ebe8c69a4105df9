"""The short way for a job that is like an earlier one, and too brief to be worth sharing among threads.

It reads the mapper's params, closures and globals as every call does, runs all the records at once on the
calling thread, and finishes. Whatever is out of the ordinary, a failing record included, it leaves to a
`Run`: compiled code has no effects, so the job can start again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final

from fanfold import dlpack
from fanfold.devices.protocol import Arguments, Cancelled, RecordFailed, Rerun
from fanfold.float_mode import in_default_mode
from fanfold.planning.translations import known
from fanfold.reducers.base import Gathered, Outline, Reducer
from fanfold.scheduling.pace import most_unwatched, seconds_alone
from fanfold.scheduling.watchdog import watchdog

if TYPE_CHECKING:
    from fanfold.inputs.source import Source
    from fanfold.planning.compiled import CompiledWork

DECLINED: Final = object()

# A job may take this many times as long as was allowed for, before its rate is measured again.
_LENIENCE = 4


@in_default_mode
def take_shortcut(
    source: Source, mapper: Any, params: dict[str, Any], reducer: Reducer, choice: Hashable
) -> Any:
    """The job's value, or DECLINED. `choice` stands for its devices."""
    records = source.length
    for entry in known(mapper, reducer, source):
        shortcut = entry.shortcuts.get(choice)
        if shortcut is not None and records and records <= shortcut.most_records:
            arguments = entry.translation.bind.function((source, mapper, params, reducer))
            if arguments is not None:
                return DECLINED if dlpack.on_loan else shortcut.value(arguments, records, reducer)
    return DECLINED


def leave_shortcut(work: CompiledWork, choice: Hashable) -> None:
    """For later jobs like this one, which has just run."""
    device, program = work.programs[0]
    if work.has_one_device and (reruns := getattr(program, "reruns", None)) is not None:
        rate, seconds = work.rates.get(device, 0.0), seconds_alone(program.workers)
        work.entry.shortcuts[choice] = Shortcut(reruns(), work.outline, work.cost, rate, seconds)


class Shortcut:
    """Holds no array or function of the user's."""

    def __init__(
        self, make: Callable[[], Rerun], outline: Outline, cost: int | None, rate: float, seconds: float
    ) -> None:
        self.most_records = int(rate * seconds)
        self._make = make
        self._outline = outline
        self._patience = _LENIENCE * seconds
        self._most_unwatched = most_unwatched(cost)
        self._idle: list[Rerun] = []  # each thread takes one, and gives it back unless it has failed

    def value(self, arguments: Arguments, records: int, reducer: Reducer) -> Any:
        try:
            rerun = self._idle.pop()
        except IndexError:
            rerun = self._make()
        deadline = perf_counter() + self._patience
        is_watched = records > self._most_unwatched
        try:
            if is_watched and not watchdog.watch(rerun.cancel, deadline):
                return DECLINED
            partial, combine = rerun.run(arguments, records)
        except (RecordFailed, Cancelled):
            self.most_records = 0
            return DECLINED
        finally:
            if is_watched:
                watchdog.release(rerun.cancel)
        if perf_counter() > deadline:
            self.most_records = 0
        self._idle.append(rerun)
        outline = self._outline
        return reducer.finish(Gathered(outline, partial, combine), outline.emitted)
