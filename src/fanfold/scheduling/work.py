"""What the scheduler is given to run. Partials are opaque here: any type that merges will do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from fanfold.devices.protocol import Accumulator, CancelFlag
from fanfold.scheduling.latecomers import Latecomers

P = TypeVar("P")
P_co = TypeVar("P_co", covariant=True)


class Program(Protocol[P_co]):
    """As much of a device's program as scheduling needs."""

    @property
    def workers(self) -> int: ...

    @property
    def grain(self) -> int: ...

    def open(self, cancel: CancelFlag) -> Accumulator[P_co]: ...


class Loaded(NamedTuple, Generic[P]):
    device: str
    program: Program[P]


class Work(Protocol[P]):
    @property
    def programs(self) -> Sequence[Loaded[P]]:
        """The same job on each device that is ready: at least one. Their partials merge with one another."""

    @property
    def latecomers(self) -> Latecomers[P] | None:
        """Devices that may join. If they have not been called yet, they are kept for a job that is long."""

    @property
    def rates(self) -> dict[str, float]:
        """Records a second, for one worker of each device, as last measured. The scheduler updates it."""

    @property
    def overheads(self) -> dict[str, float]:
        """The seconds that a span of no records would take, for each device where that has been measured."""

    @property
    def cost(self) -> int | None:
        """The most operations that a record can take. None if that is large or not known."""

    @property
    def sequential(self) -> bool:
        """Records must run once each, in order, on the calling thread."""

    @property
    def stops(self) -> bool:
        """Whether `decided_at` can be anything but None."""

    def merge(self, *partials: P) -> P:
        """Of two or more. None of them is used again."""

    def decided_at(self, partial: P) -> int | None:
        """A position such that no later record can change the value."""

    def finish(self, partial: P) -> Any:
        """The job's value. Raises if the reducer has none for these records."""
