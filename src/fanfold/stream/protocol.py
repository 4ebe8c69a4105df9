"""What spouts and bolts are, to a runner. The embedded runner and Storm run the very same ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.failures import Failure
from fanfold.stream.messages import Batch, Mark, Offsets
from fanfold.stream.values import Values

MAIN, LATE, DEAD, MARKS = "main", "late", "dead", "marks"  # the streams that a component has


@dataclass(frozen=True)
class Context:
    """One task of a component."""

    topology: str
    component: str
    task: int  # from 0
    tasks: int
    state: Path | None = None  # a folder for the whole topology, if it keeps state
    sources: tuple[str, ...] = ()  # for a stateful bolt: the tasks that send it marks
    resumes: bool = False  # whether a later run will take up that state
    has_params: bool = False  # whether a stream of params comes to it

    @property
    def name(self) -> str:
        return f"{self.component}:{self.task}"


class Chunk(NamedTuple):
    """What a spout has read from one lane. An offset must mean the same tuple when it is read again."""

    values: Values
    lane: str
    offsets: Offsets  # ascending
    handle: Any = None  # for the reader's own use when it is acked
    # What could not be decoded, as its raw value, its offset and the error. `values` may then be empty.
    rejects: Sequence[tuple[Any, int, BaseException]] = ()


class Reader(ABC):
    """An open spout. One thread uses it. It rides out its server's restarts; what it raises ends the run."""

    ended = False  # set once there will be nothing more to read

    @abstractmethod
    def read(self, most: int, timeout: float) -> Chunk | None:
        """Up to `most` tuples and about CHUNK_BYTES, as soon as there are any; None after the timeout."""

    @abstractmethod
    def ack(self, chunks: Sequence[Chunk]) -> None:
        """All their results are out. Chunks come in any order. The runner replays failed ones itself."""

    @abstractmethod
    def floors(self) -> Mapping[str, int]:
        """For each lane, even an empty one: all tuples below this offset are acked, by whichever task."""

    def stop(self) -> None:
        """The run is draining. Go on giving what would be lost otherwise, and then set `ended`."""
        self.ended = True

    def close(self, completed: bool) -> None:  # noqa: B027
        """If the whole topology has `completed`, what was kept for a restart is no longer wanted."""


CHUNK_BYTES = 1 << 20


class Spout(ABC):
    """A description of a source. Making one opens nothing: on Storm it is made again in every process."""

    forgets = False  # whether a tuple that has been acked is gone for good, as from a queue
    most_tasks: int | None = 1

    @abstractmethod
    def open(self, context: Context) -> Reader: ...


class Received(NamedTuple):
    """A batch or a mark that has come to a bolt, and must be acked exactly once."""

    message: Any
    role: str
    arrived: float  # by `time.perf_counter`
    receipt: Any  # the runner's


class Collector(Protocol):
    """A bolt's way out. Any thread may use it. It blocks while the tasks downstream are full."""

    def emit(self, received: Received, values: Values, parents: NDArray[np.intp] | None = None) -> None:
        """Outputs of a batch's tuples, as in `Batch.derive`. All of one tuple's must be in one call."""

    def reject(self, received: Received, failures: Sequence[Failure]) -> None:
        """Send the batch's tuples at these places to the dead letters."""

    def send(self, received: Received, stream: str, message: Batch | Mark) -> None:
        """For a stateful bolt, which is a source itself: a message of its own, anchored to a mark."""

    def is_read(self, stream: str) -> bool:
        """Whether any bolt takes this stream of the component's."""

    def ack(self, received: Received) -> None:
        """Nothing more will be anchored to it."""

    def count_batch(self, size: int) -> None:
        """For the metrics of a bolt that makes its own batches: it has run one of this many tuples."""

    def wake(self) -> None:
        """From a thread of the bolt's own: have `flush` called soon."""

    def crash(self, error: BaseException) -> None:
        """From a thread of the bolt's own: end the run with this."""


class Processor(ABC):
    """An open bolt. One thread calls it. What it raises ends the run: a bad tuple is rejected instead."""

    @abstractmethod
    def execute(self, received: Received) -> None:
        """It may keep the batch and ack it later. To apply back-pressure, it blocks."""

    def flush(self) -> float | None:
        """Called when nothing more is waiting, at least every few batches, and after the seconds it gives."""
        return None

    @property
    def settled(self) -> bool:
        """False while a stateful bolt has a source that is live, or outputs that are not known to be out."""
        return True

    def close(self, completed: bool) -> None:  # noqa: B027
        """As for a reader. After a crash there may be batches in hand, which are dropped."""


class Bolt(ABC):
    """A description of a step. Making one opens nothing."""

    stateful = False  # it gets marks, and is the source of what it emits
    rebatches = False  # it calls `count_batch`
    takes_params = False  # it understands batches in the role "params"
    holds = 0  # how many tuples a task may wait for before it acks any
    most_tasks: int | None = None

    @abstractmethod
    def open(self, context: Context, collector: Collector) -> Processor: ...

    def check(self, name: str, groupings: Sequence[str], tasks: int) -> None:  # noqa: B027
        """Raise if it cannot work with inputs grouped like this."""
