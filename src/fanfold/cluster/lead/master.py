"""The strategy "master-worker", on rank 0: tasks go to whoever is free, and no other rank is indispensable.

A rank folds its tasks into one partial, its lot, which it hands in at the end. If it dies, they are dealt
again. If it is silent or slow, idle ranks run copies of them, each alone, and whichever is complete first
counts: the lot, or the copies of all that is in it. So nothing counts twice.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanfold.cluster.messages import Collect, Lot, Order, Reduce, Split, Task
from fanfold.cluster.protocol import Unwound
from fanfold.cluster.strategies import MasterWorker
from fanfold.cluster.wire import bounds_of

if TYPE_CHECKING:
    from fanfold.cluster.lead.conduct import Lead

QUEUED_PER_RANK = 2  # one running, and the next already there
_MOST_SLOW_COPIES = 2  # if these are slow too, the task is heavy
_SHARES_PER_RANK = 2


class Master:
    def __init__(self, lead: Lead, strategy: MasterWorker) -> None:
        self._lead, self._strategy = lead, strategy
        self._round = lead.round.number
        self._held: dict[int, list[int]] = {}  # the tasks in each rank's lot
        self._loose: list[int] = []  # those in no lot
        self._orphans: list[int] = []  # of dead ranks, to be dealt again
        self._copies: dict[int, list[int]] = {}  # the ranks that were given each task alone
        self._collected: set[int] = set()
        self._seen = -1

    def run(self) -> list[Lot]:
        """The lots that cover the round."""
        lead = self._lead
        while True:
            self._seen = lead.news
            self._adopt_orphans()
            self._deal()
            if lead.dealer.is_spent and not self._orphans:
                self._collect()
                if (lots := self._cover()) is not None:
                    break
                self._speculate()
            lead.wait_until(lambda: lead.news != self._seen)
        if lead.is_void:
            return []
        offered = [rank for rank in self._held if ("rank", rank) in lots and rank in lead.offers]
        return [lot for lot in lots if lot in lead.handed] + self._reduce_by_key(offered)

    def _matters(self, number: int) -> bool:
        return self._lead.dealer.start_of(self._lead.tasks[number]) < self._lead.limit

    def _adopt_orphans(self) -> None:
        lead = self._lead
        for rank in [rank for rank in self._held if lead.roster.is_dead(rank)]:
            if ("rank", rank) not in lead.handed:
                for number in self._held.pop(rank):
                    (self._loose if number in self._copies else self._orphans).append(number)
        self._orphans = list(filter(self._matters, self._orphans))

    def _deal(self) -> None:
        lead = self._lead
        for depth, is_idle in [
            (0, False),
            (0, True),
            *((more, False) for more in range(1, QUEUED_PER_RANK)),
        ]:
            has_dealt = True
            while has_dealt and (self._orphans or not lead.dealer.is_spent):
                free = [rank for rank in lead.available() if len(lead.queued[rank]) <= depth]
                has_dealt = sum(self._deal_to(rank, is_idle and self._has_no_better()) for rank in free) > 0

    def _has_no_better(self) -> bool:
        """A rank that lacks a piece's file gets it only if no rank that has the file has room for it."""
        lead, file = self._lead, self._lead.dealer.awaited_file
        return not any(
            lead.has_file(rank, file) and len(lead.queued[rank]) < QUEUED_PER_RANK
            for rank in lead.available()
        )

    def _deal_to(self, rank: int, may_carry: bool) -> bool:
        lead = self._lead
        if self._orphans and lead.dealer.holder_of(lead.tasks[self._orphans[0]]) is None:
            task = lead.dealer.again(lead.tasks[self._orphans.pop(0)], rank)
        elif (fresh := lead.dealer.next_for(rank, self._strategy.records, is_idle=may_carry)) is not None:
            task = fresh
        else:
            return False
        if lead.round.stops or rank in self._collected:
            self._loose.append(task.number)
            self._send_alone(rank, task)
        else:
            self._held.setdefault(rank, []).append(task.number)
            self._send(rank, task._replace(alone=False))
        return True

    def _send_alone(self, rank: int, task: Task) -> None:
        self._copies.setdefault(task.number, []).append(rank)
        self._send(rank, task._replace(alone=True))

    def _send(self, rank: int, task: Task) -> None:
        self._lead.note_dealt(rank, task)
        self._lead.send([rank], Order(self._round, task))

    def _collect(self) -> None:
        ranks = [rank for rank in self._held if rank not in self._collected]
        if ranks and not self._lead.is_void:
            self._collected.update(ranks)
            self._lead.send(ranks, Collect(self._round, self._strategy.by_key and len(self._held) > 1))

    def _copy_of(self, number: int) -> Lot | None:
        lots = (("task", number, rank) for rank in self._copies.get(number, ()))
        # What a rank says of a task follows its lot, and may be that a record failed.
        return next(
            (lot for lot in lots if lot in self._lead.handed and number not in self._lead.queued[lot[2]]),
            None,
        )

    def _is_wanting(self, number: int) -> bool:
        is_there = number in self._lead.done if self._lead.is_void else self._copy_of(number)
        return not is_there and self._matters(number)

    def _is_in(self, rank: int) -> bool:
        lead = self._lead
        is_offered = rank in lead.offers and lead.roster.is_well(rank)
        return not lead.is_void and (("rank", rank) in lead.handed or is_offered)

    def _cover(self) -> list[Lot] | None:
        lots: list[Lot] = []
        singly = list(self._loose)
        for rank, numbers in self._held.items():
            if self._is_in(rank):
                lots.append(("rank", rank))
            elif any(map(self._is_wanting, numbers)):
                return None
            else:
                singly += numbers
        if any(map(self._is_wanting, singly)):
            return None
        return lots + list(filter(None, map(self._copy_of, singly)))

    def _speculate(self) -> None:
        lead = self._lead
        idle = [rank for rank in lead.available() if not lead.queued[rank]]
        suspects = [rank for rank in self._held if not lead.roster.is_well(rank) or lead.is_overdue(rank)]
        doubtful = [
            (number, [rank])
            for rank in suspects
            if not self._is_in(rank)
            for number in self._held[rank][::-1]
        ]
        for number, first in [*doubtful, *((number, []) for number in self._loose)]:
            if not idle:
                return
            if not self._is_wanting(number) or lead.dealer.holder_of(lead.tasks[number]) is not None:
                continue
            copies = [rank for rank in self._copies.get(number, ()) if lead.roster.is_well(rank)]
            if len(copies) < _MOST_SLOW_COPIES and all(map(lead.is_overdue, copies)):
                if (rank := next((rank for rank in idle if rank not in first), None)) is not None:
                    idle.remove(rank)
                    self._send_alone(rank, lead.dealer.again(lead.tasks[number], rank))

    def _reduce_by_key(self, senders: list[int]) -> list[Lot]:
        """A fault from here on has the round run again, with every lot handed in whole."""
        if not senders:
            return []
        lead, count = self._lead, _SHARES_PER_RANK * len(senders)
        bounds = bounds_of([lead.offers[rank].sample for rank in senders], count)
        lead.send(senders, Split(self._round, bounds, count))
        lots: list[Lot] = [("share", share) for share in range(count)]
        waiting = list(range(count))
        merging: dict[int, int] = {}

        def has_ended() -> bool:
            if lead.is_void or not all(map(lead.roster.is_well, senders)):
                raise Unwound
            for rank in senders:
                if waiting and (rank not in merging or lots[merging[rank]] in lead.handed):
                    merging[rank] = waiting.pop(0)
                    lead.send(senders, Reduce(self._round, merging[rank], tuple(senders), rank))
            return lead.handed.issuperset(lots)

        lead.wait_until(has_ended)
        return lots
