"""What the cluster needs of a job's partials, whether compiled or in plain Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from fanfold.cluster.wire import flat
from fanfold.cluster.wire.flat import CHUNK_BYTES, Chunk
from fanfold.cluster.wire.ranges import Bounds, Sample

P = TypeVar("P")
P_co = TypeVar("P_co", covariant=True)


class Collector(Protocol[P_co]):
    """Puts together the slices of partials, within the memory budget."""

    def add(self, piece: Any, sender: int) -> None: ...

    def keep(self, partial: Any) -> None: ...

    def take(self) -> P_co: ...


class Inbox(Generic[P]):
    """Merges the partials whose chunks it is given."""

    def __init__(self, collector: Collector[P]) -> None:
        self._collector = collector
        self._assemblers: dict[int, flat.Assembler] = {}

    def add(self, chunk: Chunk, sender: int = 0) -> bool:
        """Whether it ends a partial. Each sender's chunks come in order, and are not written in again."""
        whole = self._assemblers.setdefault(sender, flat.Assembler()).add(chunk)
        if whole is None:
            return False
        piece, is_last = whole[0]
        self._collector.add(piece, sender)
        return bool(is_last)

    def keep(self, partial: P) -> None:
        """Take a partial that is on this rank already. It is used up."""
        self._collector.keep(partial)

    def take(self) -> P:
        """Once, when all that was begun has ended."""
        return self._collector.take()


class Wire(Protocol[P]):
    @property
    def is_keyed(self) -> bool:
        """Whether the job has hashed keys."""

    def chunks(self, partial: P, limit: int = CHUNK_BYTES) -> Iterator[Chunk]:
        """At least one. What has spilled is read back a little at a time, and the partial stays as it was."""

    def inbox(self, senders: int = 1) -> Inbox[P]:
        """`senders` is how many inboxes share the memory budget."""

    def keyed_bytes(self, partial: P) -> int:
        """Roughly how much of it lies under hashed keys."""

    def sample(self, partial: P) -> Sample:
        """For `bounds_of`. A partial that has been through `compact` is quicker to sample and to split."""

    def split(self, partial: P, bounds: Bounds, count: int) -> list[P]:
        """Shares that merge to the partial, which is used up. The first has all that has no hashed key.

        The bounds must come of samples that include this partial's.
        """

    def compact(self, partial: P) -> P:
        """The same with each key once, if it has not spilled. The partial is used up."""


def chunks_of_slices(slices: Iterable[Any], limit: int) -> Iterator[Chunk]:
    """Of one slice or more, for an Inbox."""
    following = iter(slices)
    piece = next(following)
    for later in following:
        yield from flat.chunks((piece, False), limit)
        piece = later
    yield from flat.chunks((piece, True), limit)
