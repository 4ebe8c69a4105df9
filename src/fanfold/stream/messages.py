"""What passes between tasks: batches of tuples, and marks that say how far a source has got."""

from __future__ import annotations

import traceback
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.values import Selection, Values, select

Offsets: TypeAlias = range | NDArray[np.int64]
Status: TypeAlias = Literal["live", "paused", "ended"]


@dataclass(frozen=True, eq=False)
class Batch:
    """Tuples from one lane, in order of offset, that have come by one route. There is at least one.

    A lane is one ordered source: a file, a queue, a partition, or a window's task. A tuple's lane, offset,
    route and ordinals are its identity, and are the same when it is replayed, however it is batched.
    """

    values: Values
    lane: str
    offsets: Offsets  # of the source's tuple that each came from
    route: tuple[str, ...] = ()  # the bolts on the way
    # For each of those, which of its parent's outputs each tuple was. None stands for zeros.
    ordinals: tuple[NDArray[np.int64] | None, ...] = ()

    def __len__(self) -> int:
        return len(self.offsets)

    def select(self, selection: Selection) -> Batch:
        return Batch(select(self.values, selection), self.lane, *self._identity_of(selection))

    def derive(self, values: Values, parents: NDArray[np.intp] | None, hop: str) -> Batch:
        """A bolt's outputs. `parents` gives each one's place in this batch, in order; None if one for one."""
        if parents is None:
            return Batch(values, self.lane, self.offsets, (*self.route, hop), (*self.ordinals, None))
        offsets, route, ordinals = self._identity_of(parents)
        has_siblings = bool((parents[1:] == parents[:-1]).any())
        latest = np.arange(len(parents)) - np.searchsorted(parents, parents) if has_siblings else None
        return Batch(values, self.lane, offsets, (*route, hop), (*ordinals, latest))

    def _identity_of(self, selection: Selection) -> tuple[Offsets, tuple[str, ...], tuple[Any, ...]]:
        offsets = self.offsets
        if isinstance(offsets, range):
            is_slice = isinstance(selection, slice)
            offsets = offsets[selection] if is_slice else offsets.start + offsets.step * selection  # type: ignore
        else:
            offsets = offsets[selection]
        return (
            offsets,
            self.route,
            tuple([None if each is None else each[selection] for each in self.ordinals]),
        )


def as_array(offsets: Offsets) -> NDArray[np.int64]:
    return np.arange(offsets.start, offsets.stop, offsets.step) if isinstance(offsets, range) else offsets


@dataclass(frozen=True)
class Mark:
    """Sent again and again by a spout's task, to every task of each stateful bolt that it first reaches.

    It is acked like a batch, and the next is not sent until this one's tree is done or has failed. So a bolt
    can anchor outputs of its own to a mark, and learn from a later one that they are out. A stateful bolt
    passes each mark on, with its own sender, floors and status.
    """

    id: str
    confirms: str | None  # an earlier mark, whose whole tree is done
    sender: str  # a task, as `Context.sources` names it
    floors: dict[str, int]  # for each of its lanes: every tuple below this offset is done with
    # "paused": it has drained for a restart. "ended": there will never be more.
    status: Status = "live"


Message: TypeAlias = Batch | Mark


class Delivery(NamedTuple):
    component: str
    task: int
    message: Message
    role: str = "tuples"  # or "params"


class DeadLetter(NamedTuple):
    """A tuple that a component could not handle."""

    value: Any
    component: str
    error: str  # the exception's type, message and notes
    source: str
    offset: int


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
