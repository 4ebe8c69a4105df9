"""The reduction that MPI lacks: one whose operands vary in size."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from fanfold.cluster.collectives.flights import Exchange, aside
from fanfold.cluster.wire import Inbox, Wire

if TYPE_CHECKING:
    from fanfold.cluster.collectives.lanes import Lane

P = TypeVar("P")


def merged_up_a_tree(lane: Lane, wire: Wire[P], partial: P) -> Exchange[P | None]:
    """On the root, the merge of every rank's partial. No rank merges more than log2(ranks) of them."""
    reach = lane.rank & -lane.rank or lane.size
    children = [lane.rank + (1 << level) for level in range((reach - 1).bit_length())]
    if children := [child for child in children if child < lane.size]:
        inbox = wire.inbox()
        inbox.keep(partial)
        for child in children:
            yield from receive(lane, inbox, child)
        partial = yield from aside(lambda: wire.compact(inbox.take()))
    if lane.rank == 0:
        return partial
    yield from send(lane, wire, partial, lane.rank - reach)
    return None


def send(lane: Lane, wire: Wire[P], partial: P, receiver: int) -> Exchange[None]:
    chunks = wire.chunks(partial)
    while (chunk := (yield from aside(lambda: next(chunks, None)))) is not None:
        yield from lane.send(chunk, receiver)


def receive(lane: Lane, inbox: Inbox[P], sender: int) -> Exchange[None]:
    is_whole = False
    while not is_whole:
        chunk = yield from lane.receive(sender)
        is_whole = yield from aside(lambda: inbox.add(chunk, sender))  # noqa: B023
