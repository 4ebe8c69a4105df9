"""`stream.kernel`."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fanfold.checks import positive_integer
from fanfold.cluster.target import cluster_of
from fanfold.devices.selection import On
from fanfold.errors import ArgumentError, DeviceError, InputError
from fanfold.stream.bolts.kernels.batcher import Batcher
from fanfold.stream.bolts.kernels.engine import Engine
from fanfold.stream.bolts.kernels.mapped import Mapped
from fanfold.stream.bolts.kernels.native import Native
from fanfold.stream.bolts.kernels.sizing import MOST_TUPLES, Limits
from fanfold.stream.protocol import Bolt, Collector, Context, Processor

_MOST_BYTES = 1 << 32
_FILL_SECONDS = 0.05


def kernel(
    mapper: Callable[..., Any] | Native,
    *,
    params: Mapping[str, Any] | None = None,
    on: On = None,
    batch: int | None = None,
    batch_bytes: int = 16 << 20,
    deadline: float | None = None,
    latency: float = 0.1,
) -> Bolt:
    """A bolt that batches its tuples, and runs a compiled mapper over each batch.

    Args:
        mapper: A function of one tuple, as for `ff.mapreduce`. It returns or yields tuples. Or, a
            `stream.native` function.
        params: Its keyword arguments. They are copied once, and stay on the device.
        on: The device, as for `ff.mapreduce`, but not MPI.
        batch: The most tuples in a batch. By default, as many as `latency` allows.
        batch_bytes: The most bytes in a batch, roughly.
        deadline: The seconds that a tuple may wait for its batch to fill: 0.05 with `batch`, and otherwise 0.
        latency: Without `batch`, the seconds that a tuple should spend in the bolt at most.
    """
    if not callable(mapper) and not isinstance(mapper, Native):
        raise ArgumentError(f"the mapper must be a function, not {type(mapper).__name__}.")
    if not isinstance(params or {}, Mapping):
        raise ArgumentError(f"params must be a dict of keyword arguments, not {type(params).__name__}.")
    if cluster_of(on) is not None and not (on is None and isinstance(mapper, Native)):
        raise DeviceError(
            'a kernel bolt cannot run on MPI. Give it on="cpu" or a GPU, and scale out with Storm.'
        )
    limits = Limits(
        None if batch is None else positive_integer(batch, "batch=", MOST_TUPLES),
        positive_integer(batch_bytes, "batch_bytes=", _MOST_BYTES),
        _seconds(deadline if deadline is not None else _FILL_SECONDS if batch else 0, "deadline"),
        _seconds(latency, "latency"),
    )
    if isinstance(mapper, Native):
        mapper.check(params or {})
        return _Kernel(functools.partial(mapper.open, dict(params or {}), on), limits)
    return _Kernel(functools.partial(Mapped, mapper, dict(params or {}), on), limits)


@dataclass(frozen=True)
class _Kernel(Bolt):
    engine: Callable[[], Engine]
    limits: Limits

    rebatches = takes_params = True

    @property
    def holds(self) -> int:  # type: ignore[override]
        return self.limits.count or 0

    def open(self, context: Context, collector: Collector) -> Processor:
        return Batcher(context, collector, self.engine(), self.limits)


def _seconds(seconds: Any, name: str) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise ArgumentError(f"{name}= is a number of seconds, not {seconds!r}.")
    if not 0 <= float(seconds) < math.inf:
        raise InputError(f"{name}= cannot be {seconds} seconds.")
    return float(seconds)
