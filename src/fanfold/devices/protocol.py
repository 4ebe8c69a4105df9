"""What a scheduler knows of a device: it trades spans for partials."""

from __future__ import annotations

import ctypes
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.types import Number
from fanfold.partials.formats import Columns, Combine, Part
from fanfold.structs import dataclass

# One for each of a kernel's arguments. An `ir.Array` is addressed from its NumPy array's first element.
Arguments: TypeAlias = tuple[Number | NDArray[Any], ...]
# One part for each of a kernel's accumulators.
Partial: TypeAlias = tuple[Part, ...]
# Set to non-zero, from any thread, to make a running `feed` raise Cancelled soon.
CancelFlag: TypeAlias = ctypes.c_int32

Drained_co = TypeVar("Drained_co", covariant=True)


@dataclass(frozen=True)
class Plan:
    kernel: ir.Kernel  # as the front end left it: a device runs the passes that it wants
    arguments: Arguments
    positions: int | None  # how many the job has, if known: a hint for choosing code
    in_pieces: bool = False  # whether its workers also load the input, a piece at a time
    name: str | None = None  # if any, it is the same in other processes only for the same kernel


@dataclass(frozen=True)
class Span:
    """Positions from `start` up to `stop`. A one-pass input's span brings arguments that hold its data."""

    start: int
    stop: int
    arguments: Any = None


class RecordFailed(Exception):
    """The lowest failing position of a span, with the exception to raise in the caller."""

    def __init__(self, position: int, exception: BaseException, location: ir.Location | None) -> None:
        super().__init__(position, exception, location)
        self.position = position
        self.exception = exception
        self.location = location


class Cancelled(Exception):
    """A `feed` gave up because its flag was set."""


class Accumulator(Protocol[Drained_co]):
    """Used by one thread at a time. Once `feed` has raised, what was not drained is lost, and so is this.

    A DeviceError, from any method or from `load`, means that the device cannot go on. If others share the
    job, they run its spans.
    """

    def feed(self, span: Span) -> None:
        """Fold in a span; spans come in any order. If the accumulators all stop, it may end early."""

    def drain(self) -> Drained_co:
        """All that was fed since the last drain."""


class Program(Protocol):
    """A plan made ready for a device."""

    @property
    def workers(self) -> int:
        """How many accumulators should be fed at once."""

    @property
    def grain(self) -> int:
        """A power of two. Spans that start and stop at its multiples run best."""

    def open(self, cancel: CancelFlag) -> Accumulator[Partial]: ...

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        """A `partials.formats.Combine`, for the folds of the plan's kernel."""

    def explain(self) -> str:
        """The optimised IR, and the device's own code."""


class Rerun(Protocol):
    """Runs whole jobs on the calling thread, one at a time, until one raises as `feed` would.

    It also raises Cancelled for a job that other code would suit better.

    A program whose jobs can take microseconds has `reruns()`. That gives a function which makes these, and
    which keeps none of the plan's arguments alive.
    """

    cancel: CancelFlag

    def run(self, arguments: Arguments, positions: int) -> tuple[Partial, Combine]: ...


@runtime_checkable
class Reporting(Protocol):
    """A program that has something to add to its job's report."""

    def facts(self) -> dict[str, bool | int | float | str]:
        """About all that its accumulators have run, such as {"simulated": True, "cycles": 1024}."""


class Device(Protocol):
    """One that may be absent also has `check()`, which raises if it is."""

    @property
    def name(self) -> str: ...

    def load(self, plan: Plan) -> Program:
        """Compile the plan's kernel, or find it compiled. Quick for a kernel object seen before."""
