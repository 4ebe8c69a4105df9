"""A reduction in which each rank merges one range of the keys."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fanfold.cluster.collectives import relay
from fanfold.cluster.collectives.flights import Exchange, aside
from fanfold.cluster.collectives.reduction import reduce, reduce_unkeyed
from fanfold.cluster.wire import Chunk, CompiledWire, Inbox, Wire, bounds_of
from fanfold.partials.budget import memory_budget

if TYPE_CHECKING:
    from fanfold.cluster.collectives.lanes import Lane

P = TypeVar("P")

_ROUND_BYTES = 1 << 25  # that a rank sends, and receives, in one Alltoallv
_ROUND_SHARE = 24  # of the memory budget, if that is less
_LEAST_CHUNK = 1 << 12


def shuffle(lane: Lane, wire: Wire[Any], partial: Any, deliver: Callable[[Any], None]) -> Exchange[None]:
    """As `reduce`. The root takes the merged ranges one at a time."""
    if lane.size == 1 or not wire.is_keyed:
        return (yield from reduce(lane, wire, partial, deliver))
    if isinstance(wire, CompiledWire):
        yield from reduce_unkeyed(lane, wire, partial, deliver)
        partial = wire.partial_of({place: partial[place] for place in wire.dictionaries})
    share = yield from shuffled(lane, wire, partial)
    if lane.rank:
        return (yield from relay.send(lane, wire, share, 0))
    deliver(share)
    for sender in range(1, lane.size):
        inbox = wire.inbox()
        yield from relay.receive(lane, inbox, sender)
        deliver(inbox.take())


def shuffled(lane: Lane, wire: Wire[P], partial: P, first: int = 0) -> Exchange[P]:
    """This rank's range of the keys, merged from every rank's partial. Higher ranks have higher keys.

    The ranks before `first` get none.
    """
    partial = yield from aside(lambda: wire.compact(partial))
    samples = yield from lane.allgather((yield from aside(lambda: wire.sample(partial))))
    count = lane.size - first
    shares = yield from aside(lambda: wire.split(partial, bounds_of(samples, count), count))
    shares[:0] = [wire.inbox().take() for _ in range(first)]
    inbox = wire.inbox()
    yield from aside(lambda: inbox.keep(shares[lane.rank]))
    limit = max(min(_ROUND_BYTES, memory_budget() // _ROUND_SHARE) // lane.size, _LEAST_CHUNK)
    outgoing: list[Iterator[Chunk]] = [wire.chunks(share, limit) for share in shares]
    outgoing[lane.rank] = iter(())
    arrived: Sequence[Chunk] | None = ()
    while arrived is not None:
        chunks = yield from aside(functools.partial(_turn, inbox, arrived, outgoing))
        arrived = yield from lane.alltoall(chunks)
    return (yield from aside(lambda: wire.compact(inbox.take())))


def _turn(inbox: Inbox[P], arrived: Sequence[Chunk], outgoing: list[Iterator[Chunk]]) -> list[Chunk | None]:
    """Takes in one round, and makes the next."""
    for sender, chunk in enumerate(arrived):
        if len(chunk):
            inbox.add(chunk, sender)
    return [next(chunks, None) for chunks in outgoing]
