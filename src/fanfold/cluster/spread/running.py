"""The caller's side of a job whose result stays on the ranks."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

from fanfold.cluster import collectives
from fanfold.cluster.caller.link import Link, Lost
from fanfold.cluster.caller.run import ClusterRun
from fanfold.cluster.caller.scheduler import ClusterScheduler
from fanfold.cluster.messages import Ended
from fanfold.cluster.spread import errands
from fanfold.cluster.spread.holding import Hold, Settle, Ticket
from fanfold.cluster.spread.pieces import Holders
from fanfold.cluster.spread.result import Claim, SpreadResult
from fanfold.cluster.strategies import MasterWorker
from fanfold.cluster.target import Mpi
from fanfold.cluster.wire import PlainWire, Wire
from fanfold.errors import ArgumentError, DeviceError
from fanfold.inputs.reading import InBatches
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork
from fanfold.reducers.collection import Collect
from fanfold.reducers.hashed import Hashed
from fanfold.running import Path, Until
from fanfold.scheduling.report import Report


class SpreadJob:
    """What is lost with a rank is made again: the job starts over, and gathers its result in the caller."""

    def __init__(
        self,
        target: Mpi,
        link: Link,
        call: Call,
        inputs: Sequence[Any],
        until: Until | None,
        progress: bool | None,
        checkpoint: Path | None,
    ) -> None:
        if not isinstance(call.reducer, Hashed):
            raise ArgumentError(
                f"spread=True is for ff.by_key without keys=, or ff.group. The reducer is {call.reducer!r}."
            )
        if until is not None or checkpoint is not None:
            raise _no_running_value("until= or checkpoint=")
        self._arguments = link, call, inputs, None, progress, None
        self._target = target
        self._claim = Claim()
        self._ticket = Ticket(link.residents.token_of(self._claim), os.urandom(8))
        self._run: ClusterRun = _HoldingRun(self._claim, self._ticket, target, *self._arguments)

    def to_end(self) -> SpreadResult:
        holding = self._run
        assert isinstance(holding, _HoldingRun)
        try:
            value = holding.to_end()
        except _Interrupted:
            if not holding.can_read_again:
                raise DeviceError(
                    "a rank was lost with its share of a spread result, and the input cannot be read twice. "
                    "Without spread=True, such a job survives the loss of any rank."
                ) from None
            self._run = ClusterRun(
                replace(self._target, strategy=MasterWorker(), window=None), *self._arguments
            )
            value = self._run.to_end()
        if isinstance(value, list):
            return SpreadResult(self._target, self._ticket, value, self._claim, None)
        return SpreadResult(self._target, self._ticket, [errands.part_of(value, 0)], None, value)

    def watch(self) -> Generator[Any, None, None]:
        raise _no_running_value("Job.watch")

    def explain(self) -> str:
        return self._run.explain()

    def report(self) -> Report:
        return self._run.report()


def _no_running_value(what: str) -> ArgumentError:
    return ArgumentError(
        f"a spread result exists only once its job is over, so spread=True cannot go with {what}."
    )


class _Interrupted(Exception):
    """Records that have been counted were on a rank that is lost, or no longer answers."""


class _HoldingScheduler(ClusterScheduler):
    """A fault before the ranks hold anything only turns the job into an ordinary one."""

    is_holding = True
    _generation: int | None = None  # of the ranks, once they hold something

    def _attempt(self, stop: int, strategy: Any) -> Ended:
        if not self.is_holding:
            return super()._attempt(stop, MasterWorker() if isinstance(strategy, Hold) else strategy)
        try:
            ended = super()._attempt(stop, strategy)
        except Lost:
            self._let_go()
            raise
        is_held = ("all",) in ended.lots and self._generation in (None, self._link.generation)
        if is_held:
            self._generation = self._link.generation
        elif ended.error is None:
            self._let_go()
        return ended

    @property
    def wire(self) -> Wire[Any]:
        return self._shipment.wire

    def _let_go(self) -> None:
        if self._generation is not None:
            raise _Interrupted
        self.is_holding = False

    def settle(self, strategy: Settle) -> bool:
        """False if the ranks hold nothing."""
        if self._generation is None:
            return False
        with self._link.lock:
            error = self._attempt(self.ledger.end, strategy).error
        if error is not None:
            raise self._exception(error.exception, error.place, of_mapper=False)
        return True


class _HoldingRun(ClusterRun):
    """Its value is the list of the parts, or a KeyedResult if the ranks have none."""

    scheduler_class = _HoldingScheduler

    def __init__(self, claim: Claim, ticket: Ticket, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._claim, self._ticket = claim, ticket

    @property
    def can_read_again(self) -> bool:
        if self._pieces is None:
            return not isinstance(self._reading, InBatches)
        return self._pieces.fingerprint() is not None

    def _strategy(self, work: Any) -> Hold:
        return Hold(self._ticket, self._target.window or collectives.WINDOW)

    def _value(self) -> Any:
        scheduler, work, link = self._scheduler, self._work, self._link
        first = 0 if link.lead_works else 1
        if not isinstance(scheduler, _HoldingScheduler) or not scheduler.settle(Settle(self._ticket, first)):
            return super()._value()
        assert work is not None
        shared, finishing = self._claim.shared, b""
        if isinstance(work, PlainWork):
            assert isinstance(scheduler.wire, PlainWire)
            shared.objects = scheduler.wire.shared.objects
        else:
            finishing = shared.dumps(
                (self._call.reducer, work.outline.emitted, work.outline.folded), lasting=True
            )
        options = {"ticket": self._ticket, "finishing": finishing}
        try:
            parts = run_errand(
                self._target, link, errands.finish, range(first, first + link.workers), options
            )
        except DeviceError:
            raise _Interrupted from None
        return list(map(shared.loads_reply, parts))


def run_errand(
    target: Mpi, link: Link, function: Callable[..., Any], holders: Sequence[int], options: dict[str, Any]
) -> list[Any]:
    """What the function gives on each of these ranks, if it is not None."""
    plain = replace(target, on="python", strategy=MasterWorker(), window=None, spread=False)
    run = ClusterRun(
        plain, link, Call(function, Collect(), options, dict), [Holders(holders)], None, False, None
    )
    try:
        return list(run.to_end())
    except Exception as error:
        notes = getattr(error, "__notes__", [])
        notes[:] = [note for note in notes if not note.startswith("in record ")]  # these are not the user's
        raise
