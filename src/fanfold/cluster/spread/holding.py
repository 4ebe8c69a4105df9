"""A rank's side of a spread result: it keeps what it maps, and then trades that for one range of keys."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fanfold.cluster.collectives.flights import Exchange, Window, aside, result_of
from fanfold.cluster.collectives.shuffling import shuffled
from fanfold.cluster.protocol import Rank
from fanfold.cluster.wire import Inbox, Wire
from fanfold.devices.python.shipping import Shared
from fanfold.errors import DeviceError
from fanfold.results import KeyedResult

if TYPE_CHECKING:
    from fanfold.cluster.collectives.lanes import Lane


class Ticket(NamedTuple):
    token: int  # its place in each rank's store, which is cleared once the caller has let the result go
    stamp: bytes  # so that no other process's result is taken for it


@dataclass
class Held:
    """It has an inbox while the job maps, then a share, and in the end a part."""

    stamp: bytes
    wire: Wire[Any] | None
    inbox: Inbox[Any] | None
    share: Any = None
    part: KeyedResult | None = None
    shared: Shared | None = None  # by which the user's classes in the part go home


def held(ticket: Ticket) -> Held:
    from fanfold.cluster.rank.node import store  # only a rank may load MPI

    found: Held | None = store.get(ticket.token)
    if found is None or found.stamp != ticket.stamp:
        raise DeviceError(
            "a part of a spread result is lost, because its rank died or the ranks were started afresh. "
            "Run the job that made it again. To keep a result, call its gather() or to_parquet()."
        )
    return found


@dataclass(frozen=True)
class Hold:
    """The strategy of a spread job's rounds."""

    ticket: Ticket
    window: int
    name = "shuffle"

    def run(self, rank: Rank) -> None:
        from fanfold.cluster.collectives.steps import run_steps

        def kept(lane: Lane, taken: Future[Any]) -> Exchange[None]:
            partial = yield from result_of(taken)
            yield from aside(lambda: _inbox(rank, self.ticket).keep(partial))

        run_steps(rank, self.window, None, lambda: False, kept)


@dataclass(frozen=True)
class Settle:
    """The strategy of one more round, which has no tasks."""

    ticket: Ticket
    first_holder: int  # 1 if rank 0 only directs the others
    name = "shuffle"

    def run(self, rank: Rank) -> None:
        from fanfold.cluster.collectives.lanes import lanes_of

        window = Window(rank)
        (lane,) = window.run(lanes_of(rank, 1))
        partial = window.run(aside(_inbox(rank, self.ticket).take))
        mine = held(self.ticket)
        mine.inbox = None
        mine.share = window.run(shuffled(lane, rank.wire, partial, self.first_holder))


def _inbox(rank: Rank, ticket: Ticket) -> Inbox[Any]:
    if ticket.token not in rank.store:
        rank.store[ticket.token] = Held(ticket.stamp, rank.wire, rank.wire.inbox())
    inbox = held(ticket).inbox
    assert inbox is not None
    return inbox
