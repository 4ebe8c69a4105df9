"""What a driver does: one call of the vendor's library a method, on handles that only it understands."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import DeviceError

Kind: TypeAlias = Literal["cuda", "opencl"]
Handle: TypeAlias = Any
Bytes: TypeAlias = NDArray[np.uint8]  # flat and contiguous


class OutOfDeviceMemory(DeviceError):
    """An allocation failed. The device is still usable."""


class BuildFailed(DeviceError):
    log = ""  # all that the compiler said


def bytes_at(address: int, size: int) -> Bytes:
    """Host memory that the caller keeps alive."""
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


def build_error(compiler: str, log: str) -> DeviceError:
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["it gave no reason"]
    cause = next((line for line in lines if "error" in line.lower()), lines[0])
    error = BuildFailed(
        f"{compiler} cannot build this job's kernel: {cause[:200]}\n"
        'Run it with on="cpu". To report the fault, include the text of job.explain().'
    )
    error.log = log
    return error


@dataclass(frozen=True)
class Capabilities:
    kind: Kind
    model: str
    is_gpu: bool  # OpenCL also runs on CPUs and simulators
    units: int  # multiprocessors, or compute units
    max_threads: int  # in a group: a CUDA block, or an OpenCL work-group
    shared_bytes: int  # that a group may declare
    memory_bytes: int
    max_buffer_bytes: int
    parameter_bytes: int  # of all a kernel's arguments
    float64: bool = True
    float32_subnormals: bool = True
    float32_rounding: bool = True  # whether division and square root are correctly rounded
    atomics64: bool = True
    fences: bool = True  # whether a thread can order its accesses for the threads of other groups
    architecture: int = 0  # CUDA only: 90 for sm_90
    obstacle: str = ""  # why it cannot be used, if it cannot


@dataclass(frozen=True)
class Function:
    """A compiled kernel's entry point."""

    handle: Handle
    max_threads: int  # in a group, given the registers that it uses


@dataclass(frozen=True, eq=False)
class Allocation:
    """Device memory. As a kernel's argument it is a pointer to its first byte, aligned to 128 bytes."""

    handle: Handle
    size: int


@dataclass(frozen=True, eq=False)
class Pinned:
    """Host memory that the device can copy to and from while the host does something else."""

    handle: Handle
    data: Bytes


# A scalar has the parameter's own size, and bytes are a struct passed by value.
Parameter: TypeAlias = Allocation | np.generic | bytes


class Word(Protocol):
    """An int32 that the host can change while a kernel polls it through a volatile pointer."""

    @property
    def allocation(self) -> Allocation: ...

    def set(self, value: int) -> None: ...


class Driver(Protocol):
    """One device. Any thread may call any method, and a failure is a DeviceError.

    Methods that take a stream queue a command and return. A stream runs its commands in order. The caller
    keeps their memory alive, and pinned memory unchanged, until they have run.
    """

    @property
    def name(self) -> str:
        """As in `on=`: "cuda:0"."""

    @property
    def capabilities(self) -> Capabilities: ...

    def build(self, source: str, entries: Sequence[str]) -> dict[str, Function]:
        """Compile with IEEE rounding and subnormals, where the device has them."""

    def resident_groups(self, function: Function, threads: int) -> int:
        """How many groups of this size the whole device runs at once."""

    def allocate(self, size: int) -> Allocation: ...

    def free(self, allocation: Allocation) -> None: ...

    def pin(self, size: int) -> Pinned: ...

    def unpin(self, pinned: Pinned) -> None: ...

    def create_word(self) -> Word: ...

    def create_stream(self) -> Handle: ...

    def upload(self, stream: Handle, target: Allocation, offset: int, pinned: Bytes) -> None: ...

    def download(self, stream: Handle, pinned: Bytes, source: Allocation, offset: int) -> None: ...

    def copy(
        self, stream: Handle, target: Allocation, to: int, source: Allocation, start: int, size: int
    ) -> None: ...

    def fill(self, stream: Handle, target: Allocation, offset: int, count: int, value: np.generic) -> None:
        """The offset is a multiple of the value's size."""

    def launch(
        self, stream: Handle, function: Function, groups: int, threads: int, parameters: Sequence[Parameter]
    ) -> None: ...

    def record(self, stream: Handle) -> Handle:
        """An event that happens once all that is queued so far has run. It is freed with its handle."""

    def follow(self, stream: Handle, event: Handle) -> None:
        """Hold the stream's later commands until the event."""

    def follow_producers(self, stream: Handle) -> None:
        """Hold the stream's later commands until the arrays borrowed so far, through DLPack, are written."""

    def has_happened(self, event: Handle) -> bool: ...
