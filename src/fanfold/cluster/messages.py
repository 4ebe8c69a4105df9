"""What the caller, rank 0 and the other ranks say to one another.

Rank 0 passes parcels and chunks on without opening them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from fanfold.cluster.parcels import Parcel
from fanfold.cluster.wire import Bounds, Chunk, Sample
from fanfold.compiler.ir import Location

# Names a partial that a rank hands in: ("rank", number), ("task", number, rank) or ("share", number).
Lot = tuple[Any, ...]


class Brief(NamedTuple):
    """A job, once for each rank."""

    job: int
    setup: Parcel
    needed: list[int]  # the residents that it refers to
    residents: dict[int, Parcel]  # to be kept from now on
    forgotten: list[int]


class Known(NamedTuple):
    """A piece whose positions are known."""

    number: int
    first: int
    length: int


class Pieced(NamedTuple):
    """Where the reading of an input in pieces stands."""

    live: list[Known]  # those with records still to run
    number: int  # of the first piece that has no positions yet
    first: int
    is_last: bool  # no such piece is to be run
    weight: int | None  # of that one and all after it


class Round(NamedTuple):
    number: int
    job: int
    brief: Brief | None  # with a job's first round
    scene: Parcel | None  # what all the tasks need of the input, whenever that changes
    start: int
    stop: int
    seconds: float  # after which no more is dealt
    patience: float  # the seconds of silence after which a rank counts as stalled
    strategy: Any
    kind: int | None  # jobs of one kind have run at much the same speed
    guessed_rate: float  # 0 if some records may take much longer than others
    stops: bool
    lead_works: bool
    files: int  # how many the ranks may read
    windowed: bool  # whether a span needs data from the caller
    pieced: Pieced | None


class Task(NamedTuple):
    """A span or, for a piece, those of its records that turn out to lie in the span."""

    number: int
    start: int
    stop: int
    data: Parcel | None = None  # None if there is no need, or the rank's last task had the same piece
    piece: int | None = None
    first: int | None = None  # of the piece, if that is known yet
    alone: bool = False  # it has an accumulator to itself, and is handed in at once


class Failure(NamedTuple):
    position: int
    exception: bytes
    location: Location | None
    of_input: bool
    place: str  # the rank and its host


# From the caller to rank 0, besides a Round.


class Cut(NamedTuple):
    """Deal no more."""

    round: int


class Close(NamedTuple):
    job: int


class Answer(NamedTuple):
    round: int
    value: Any


class Window(NamedTuple):
    stop: int  # short of what was wanted, if that is too much data
    data: Parcel


class Listed(NamedTuple):
    """It answers WantPiece, as do False for the end of the input and None for nothing yet."""

    data: Parcel
    weight: int
    file: int | None
    holder: int | None


# From rank 0 to the caller.


class Started(NamedTuple):
    pids: list[int]
    hosts: list[str]


class WantWindow(NamedTuple):
    round: int
    start: int
    stop: int
    carried: bool  # the rank lacks a file


class WantPiece(NamedTuple):
    round: int
    number: int
    carried: bool


class Progress(NamedTuple):
    round: int
    records: int
    weight: float


class Effort(NamedTuple):
    rank: int
    began: float  # in seconds since the round did
    seconds: float
    records: int


class Ended(NamedTuple):
    round: int
    end: int = 0
    lots: tuple[Lot, ...] = ()  # the ones that count
    failure: Failure | None = None
    error: Broken | None = None
    measured: tuple[Measured, ...] = ()
    efforts: tuple[Effort, ...] = ()
    dead: tuple[int, ...] = ()
    stalled: tuple[int, ...] = ()
    again: bool = False  # nothing counts, and the round is to be run in the safest way
    closing: float = 0.0  # the seconds from the last deal until now


# From rank 0 to a rank, besides a Round and a Close.


class Cargo(NamedTuple):
    """A large round, ahead of time. It may come from any rank."""

    whole: Round
    below: list[int]  # the ranks to pass it on to


class Begin(NamedTuple):
    """In place of a round that has come ahead."""

    round: int


class Order(NamedTuple):
    round: int
    task: Task


class Measure(NamedTuple):
    """Load a piece, since the rank that should say how long it is has not."""

    round: int
    piece: int
    data: Parcel


class Place(NamedTuple):
    round: int
    piece: int
    first: int


class Limit(NamedTuple):
    """Positions from here on do not matter. The caller may say so to rank 0 too."""

    round: int
    position: int


class Collect(NamedTuple):
    round: int
    may_offer: bool


class Split(NamedTuple):
    round: int
    bounds: Bounds
    shares: int


class Reduce(NamedTuple):
    """To each of the senders, who have a part of this share, and to the rank that is to merge it."""

    round: int
    share: int
    senders: tuple[int, ...]
    merger: int


class Go(NamedTuple):
    """Every rank is ready to run the round's strategy."""

    round: int
    renews: bool  # the communicator has the remains of an earlier round in it


class Over(NamedTuple):
    """The caller may say so to rank 0 too."""

    round: int


class Outcome(NamedTuple):
    """For ranks that run the user's script too."""

    kind: str  # "value", "error" or "end"
    data: Any


class Goodbye(NamedTuple):
    """From any rank that is exiting."""


# From a rank to rank 0.


class Received(NamedTuple):
    """A cargo."""

    round: int


class Beat(NamedTuple):
    round: int


class Ready(NamedTuple):
    round: int
    lacks: frozenset[int]  # the files that its host does not have


class Measured(NamedTuple):
    round: int
    piece: int
    length: int
    seconds: float
    error: bytes | None  # of what follows those records
    unreadable: tuple[str, bool] | None


class Done(NamedTuple):
    round: int
    task: int
    records: int = 0
    seconds: float = 0.0
    failure: Failure | None = None
    decided_at: int | None = None
    skipped: bool = False


class Handed(NamedTuple):
    """It goes on to the caller. The last of a lot has no chunk."""

    round: int
    lot: Lot
    chunk: Chunk | None


class Several(NamedTuple):
    """Messages that travel as one, since a small one costs as much as a small task."""

    messages: list[Any]


class Offer(NamedTuple):
    """Instead of a lot with many keys."""

    round: int
    sample: Sample


class Portion(NamedTuple):
    """From any rank, to the one that merges a share. The last from each has no chunk."""

    round: int
    share: int
    chunk: Chunk | None


class Finished(NamedTuple):
    round: int
    cleanly: bool


class Broken(NamedTuple):
    """Something other than a record has failed, and the job ends with that."""

    round: int
    exception: bytes
    place: str
