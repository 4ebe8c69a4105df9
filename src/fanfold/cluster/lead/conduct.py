"""Rank 0's conduct of a round: it hears every rank's reports, and is the only one to speak to the caller."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from fanfold.cluster import messages as said
from fanfold.cluster.lead.dealing import PieceDealer, SpanDealer
from fanfold.cluster.lead.master import Master
from fanfold.cluster.lead.roster import Roster
from fanfold.cluster.lead.sizing import Sizing
from fanfold.cluster.protocol import Unwound
from fanfold.cluster.rank.broadcast import is_worth_a_tree
from fanfold.cluster.rank.node import Node
from fanfold.cluster.strategies import MasterWorker
from fanfold.cluster.wire import Chunk
from fanfold.errors import DeviceError

_LOOK_SECONDS = 0.05
_SLOW_FACTOR = 10  # a task is overdue once it has taken this many times as long as any that has ended
_COLLECTIVE_PATIENCE = 5  # and longer still where giving up on it means starting the round again
_LOADING_PATIENCE = 10  # or where the rank has yet to load the job
_HOLDER_PATIENCE = 10  # nothing can stand in for a rank that alone has some of the input
_PASSED_BYTES = 1 << 14
_KEPT_SIZINGS = 256


class Caller(Protocol):
    inbox: collections.deque[Any]

    def tell(self, message: Any) -> None: ...


class Head:
    """What lasts from round to round."""

    def __init__(self, node: Node, caller: Caller) -> None:
        self.node, self.caller = node, caller
        self.size = len(node.everyone)
        self.roster = Roster(node.post, self.size)
        self.sizings: dict[tuple[int | None, int | None], Sizing] = {}
        self.has_remains = False  # of collective operations, in the strategies' communicator
        self.can_renew = True

    def obey(self, message: Any) -> None:
        if isinstance(message, said.Round):
            self.caller.tell(Lead(self, message).run())
        elif isinstance(message, said.Close):
            self.node.post.send(range(self.size), message)
            self.node.poll()

    def sizing_for(self, round: said.Round) -> Sizing:
        key = (round.kind, round.job if round.kind is None else None)
        known = self.sizings.pop(key, None)
        sizing = self.sizings[key] = known or Sizing()
        if len(self.sizings) > _KEPT_SIZINGS:
            del self.sizings[next(iter(self.sizings))]
        return sizing


class Lead:
    def __init__(self, head: Head, round: said.Round) -> None:
        self.round, self.roster = round, head.roster
        self.roster.patience = round.patience
        self._head, self._node, self._caller = head, head.node, head.caller
        self.workers = list(range(0 if round.lead_works else 1, head.size))
        self._sizing = head.sizing_for(round)
        self._sizing.begin(round, len(self.workers))
        self.dealer = (PieceDealer if round.pieced else SpanDealer)(
            round, self, self._sizing, len(self.workers)
        )
        self.limit = round.stop
        self.tasks: dict[int, said.Task] = {}  # without their data
        self.queued: list[set[int]] = [set() for _ in range(head.size)]
        self.done: set[int] = set()
        self.failure: said.Failure | None = None
        self.is_void = False  # no partial is wanted: a record has failed, or the caller has left
        self.lacks: dict[int, frozenset[int]] = {}  # for the ranks that are ready
        self.handed: set[said.Lot] = set()
        self.offers: dict[int, said.Offer] = {}
        self.news = 0  # counts what might change a decision
        # These get no task until they have said which files they lack.
        hosts = enumerate(each.host for each in self._node.everyone) if round.files else ()
        self._remote = {rank for rank, host in hosts if host != self._node.seat.host}
        self._since = [0.0] * head.size  # when each rank began its current task
        self._longest = 0.0
        self._error: said.Broken | None = None
        self._unpassed: list[said.Handed] = []
        self._unpassed_bytes = 0
        self._answers: list[Any] = []
        self._finished: dict[int, bool] = {}
        self._efforts: list[said.Effort] = []
        self._records, self._weight = 0, 0.0
        self._began = self._looked = self._dealt = time.perf_counter()

    def run(self) -> said.Ended:
        node, round, head = self._node, self.round, self._head
        node.listener = self._hear
        lots: Iterable[said.Lot] = ()
        again = False
        try:
            self._announce()
            self.roster.begin_round()
            is_collective = not isinstance(round.strategy, MasterWorker)
            if is_collective and self.roster.all_well and head.can_renew:
                lots = self._run_strategy()
            else:
                lots = Master(self, MasterWorker() if is_collective else round.strategy).run()
        except Unwound:
            again = self._error is None
        finally:
            self.send(range(1, head.size), said.Over(round.number))
            node.end_shift()
            node.listener = lambda sender, message: None
        self._pass_all()
        return said.Ended(
            round.number,
            self.dealer.end,
            tuple(lots),
            self.failure,
            self._error,
            tuple(self.dealer.measured),
            tuple(self._efforts),
            tuple(node.post.dead),
            tuple(self.roster.silent),
            again,
            time.perf_counter() - self._dealt,
        )

    def _announce(self) -> None:
        round, everyone, ahead = self.round, range(self._head.size), set[int]()

        def wait_until(has_ended: Callable[[], bool]) -> None:
            def has_come() -> bool:
                if (now := time.perf_counter()) - self._looked > _LOOK_SECONDS:
                    self._looked = now
                    self._caller.tell(said.Progress(round.number, 0, 0.0))
                return has_ended()

            self._node.wait_until(has_come)

        try:
            if is_worth_a_tree(round, len(everyone)):
                ahead = self._node.broadcast.send(
                    round, [*filter(self.roster.is_well, everyone[1:])], wait_until
                )
        finally:  # the caller counts on every rank's having the brief, even after Ctrl-C
            self.send(ahead, said.Begin(round.number))
            self.send([rank for rank in everyone if rank not in ahead], round)

    def _run_strategy(self) -> list[said.Lot]:
        head = self._head
        self._await_all(lambda: len(self.lacks) == head.size)
        go = said.Go(self.round.number, head.has_remains)
        self.send(range(1, head.size), go)
        before, head.has_remains = self._node.comm, True
        try:
            self._finished[0] = self._node.run_strategy(go, self)
        finally:
            head.can_renew = not go.renews or self._node.comm is not before
        self._await_all(lambda: len(self._finished) == head.size and not any(self.queued))
        head.has_remains = False
        return [("all",)]

    def _await_all(self, is_ready: Callable[[], object]) -> None:
        def has_come() -> object:
            self.watch_strategy()
            return is_ready()

        self._node.wait_until(has_come)

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        def has_come() -> object:
            self._watch()
            return is_ready()

        self._node.wait_until(has_come)

    def watch_strategy(self) -> None:
        self._watch()
        if not self.roster.all_well or not all(self._finished.values()):
            while self._node.poll():  # a rank that has given up says why first
                pass
            raise Unwound
        busy = [rank for rank in self.workers if self.queued[rank]] if self._longest else []
        if 0 < 2 * len(busy) <= len(self.workers) and all(
            self.is_overdue(r, _COLLECTIVE_PATIENCE) for r in busy
        ):
            raise Unwound

    def _watch(self) -> None:
        self._read_inbox()
        self.roster.update()
        if self._error is not None:
            raise Unwound
        if (now := time.perf_counter()) - self._looked < _LOOK_SECONDS:
            return
        self._looked = now
        self.news += 1
        self.roster.look_for_silence()
        self.dealer.is_cut |= now - self._began > self.round.seconds
        self._caller.tell(said.Progress(self.round.number, self._records, self._weight))
        self.dealer.chase(self._is_suspect, self.available())
        holders = {self.dealer.awaited_holder}
        if not self.roster.all_well and self.limit:
            holders.update(map(self.dealer.holder_of, self.tasks.values()))
            for rank in holders - {None}:
                self._check_holder(rank or 0)

    def _check_holder(self, rank: int) -> None:
        if self.roster.is_dead(rank) or (
            rank and self.roster.silence(rank) > _HOLDER_PATIENCE * self.round.patience
        ):
            assert self._node.shift is not None
            self._node.shift.give_up(
                DeviceError(f"rank {rank} is lost, and with it a part of the job's input.")
            )

    def _read_inbox(self) -> None:
        inbox, later = self._caller.inbox, []
        while inbox:
            match message := inbox.popleft():
                case said.Round() | said.Close():
                    later.append(message)
                case _ if message.round != self.round.number:
                    pass
                case said.Answer(_, value):
                    self._answers.append(value)
                case said.Cut():
                    self.dealer.is_cut = True
                case said.Limit(_, position):
                    self._lower_limit(position)
                case said.Over():
                    self.is_void = True
                    self._lower_limit(0)
        inbox.extendleft(reversed(later))

    def _hear(self, rank: int, message: Any) -> None:
        self.news += not isinstance(message, said.Beat)
        match message:
            case said.Ready(_, lacks):
                self.lacks[rank], self._since[rank] = lacks, self.now()
            case said.Done():
                self._count(rank, message)
            case said.Measured():
                self.dealer.note(message)
            case said.Handed(_, lot, chunk):
                self._pass_on(message)
                if chunk is None:
                    self.handed.add(lot)
            case said.Offer():
                self.offers[rank] = message
            case said.Finished(_, cleanly):
                self._finished[rank] = cleanly
            case said.Broken():
                self._error = self._error or message

    def _pass_on(self, handed: said.Handed) -> None:
        """Small lots go to the caller together, unless one of them may decide the job."""
        self._unpassed.append(handed)
        self._unpassed_bytes += 0 if handed.chunk is None else len(handed.chunk)
        if self.round.stops or self._unpassed_bytes > _PASSED_BYTES:
            self._pass_all()

    def _pass_all(self) -> None:
        if self._unpassed:
            messages, self._unpassed, self._unpassed_bytes = self._unpassed, [], 0
            self._caller.tell(said.Several(messages))

    def _count(self, rank: int, done: said.Done) -> None:
        self.queued[rank].discard(done.task)
        self._since[rank] = self.now()
        if done.skipped:
            return
        self._longest = max(self._longest, done.seconds)
        if done.failure is None and done.decided_at is None:
            self._sizing.measure(rank, done.records, done.seconds)
        began = time.perf_counter() - self._began - done.seconds
        self._efforts.append(said.Effort(rank, began, done.seconds, done.records))
        if done.task not in self.done:
            self.done.add(done.task)
            self._records += done.records
            self._weight += self.dealer.weight_of(self.tasks[done.task], done.records)
        if (failure := done.failure) is not None:
            if self.failure is None or failure.position < self.failure.position:
                self.failure = failure
            self.is_void |= not self.round.stops
            self._lower_limit(failure.position)
        if done.decided_at is not None:
            self._lower_limit(done.decided_at + 1)

    def _lower_limit(self, position: int) -> None:
        if position < self.limit:
            self.limit = position
            self.news += 1
            self.send(range(self._head.size), said.Limit(self.round.number, position))

    def now(self) -> float:
        return self.roster.now

    def send(self, ranks: Iterable[int], message: Any) -> None:
        self._node.post.send(ranks, message)

    def ask(self, question: Any) -> Any:
        def is_answered() -> bool:
            self._read_inbox()
            return bool(self._answers)

        self._caller.tell(question)
        self._node.wait_until(is_answered)
        if (answer := self._answers.pop()) is Ellipsis:  # the caller has left
            raise Unwound
        return answer

    def has_file(self, rank: int, file: int | None) -> bool:
        return file not in self.lacks.get(rank, ())

    def lacks_any(self, rank: int) -> bool:
        return bool(self.lacks.get(rank))

    def available(self) -> list[int]:
        """The ranks that may be given tasks. Rank 0 is last, since it has the most else to do."""
        well = [rank for rank in reversed(self.workers) if self.roster.is_well(rank)] or [0]
        return [rank for rank in well if rank in self.lacks or rank not in self._remote]

    def is_overdue(self, rank: int, patience: float = 1) -> bool:
        patience *= 1 if rank in self.lacks else _LOADING_PATIENCE
        return bool(self.queued[rank]) and self.now() - self._since[rank] > patience * self._allowance

    def _is_suspect(self, rank: int, since: float) -> bool:
        return not self.roster.is_well(rank) or self.now() - since > self._allowance

    @property
    def _allowance(self) -> float:
        return max(self.round.patience, _SLOW_FACTOR * self._longest)

    def note_dealt(self, rank: int, task: said.Task) -> None:
        self.tasks.setdefault(task.number, task._replace(data=None))
        if not self.queued[rank]:
            self._since[rank] = self.now()
        self.queued[rank].add(task.number)
        self._dealt = time.perf_counter()

    def deal_to_all(self, records: int | None) -> list[said.Task | None] | None:
        tasks: list[said.Task | None] = [None] * self._head.size

        def has_dealt() -> bool:
            size = records or self.dealer.even_size()
            for is_idle in (False, True, True):
                for rank in self.workers:
                    if tasks[rank] is None and (task := self.dealer.next_for(rank, size, is_idle=is_idle)):
                        tasks[rank] = task
                        self.note_dealt(rank, task)
            return any(tasks) or self.dealer.is_spent or self.dealer.is_waiting_on_tasks

        self._await_all(has_dealt)
        return None if self.dealer.is_spent and not any(tasks) else tasks

    def deliver(self, chunks: Iterator[Chunk]) -> None:
        for chunk in chunks:
            self._pass_on(said.Handed(self.round.number, ("all",), chunk))
            self._node.poll()
