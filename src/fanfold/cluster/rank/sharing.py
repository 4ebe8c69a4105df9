"""A rank's part in the reduce tasks of "master-worker", each of which merges one range of keys."""

from __future__ import annotations

import functools
from typing import Any

from fanfold.cluster.messages import Collect, Offer, Portion, Reduce, Split
from fanfold.cluster.rank.shift import Shift
from fanfold.cluster.wire import Inbox

# A partial with fewer bytes of keys than this is quicker to merge in the caller.
MANY_KEYS_BYTES = 1 << 21


class Sharing:
    """Its methods are called on the tasks' thread."""

    def __init__(self, shift: Shift, number: int) -> None:
        self._shift, self._number = shift, number
        self._partial: Any = None
        self._shares: list[Any] = []
        self._inboxes: dict[int, Inbox[Any]] = {}
        self._awaited: dict[int, int] = {}  # a portion may come before the order to merge it

    def collect(self, order: Collect) -> None:
        shift, wire = self._shift, self._shift.job.wire
        partial = shift.drain()
        if order.may_offer and wire.keyed_bytes(partial) >= MANY_KEYS_BYTES:
            self._partial = wire.compact(partial)
            shift.report(Offer(shift.number, wire.sample(self._partial)))
        else:
            shift.hand_in(("rank", self._number), partial)

    def split(self, order: Split) -> None:
        self._shares, self._partial = (
            self._shift.job.wire.split(self._partial, order.bounds, order.shares),
            None,
        )

    def reduce(self, order: Reduce) -> None:
        share, others = order.share, len(order.senders)
        if self._number in order.senders:
            portion, self._shares[share] = self._shares[share], None
            if order.merger == self._number:
                self._inbox(share).keep(portion)
                others -= 1
            else:
                self._shift.stream(order.merger, portion, functools.partial(Portion, order.round, share))
        if order.merger == self._number:
            self._count(share, others)

    def receive(self, sender: int, portion: Portion) -> None:
        if portion.chunk is None:
            self._count(portion.share, -1)
        else:
            self._inbox(portion.share).add(portion.chunk, sender)

    def _inbox(self, share: int) -> Inbox[Any]:
        if share not in self._inboxes:
            self._inboxes[share] = self._shift.job.wire.inbox(2)
        return self._inboxes[share]

    def _count(self, share: int, change: int) -> None:
        self._awaited[share] = self._awaited.get(share, 0) + change
        if not self._awaited[share]:
            merged = self._shift.job.wire.compact(self._inboxes.pop(share).take())
            self._shift.hand_in(("share", share), merged)
