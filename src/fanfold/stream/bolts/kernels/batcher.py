"""One task of a kernel bolt. Its own thread fills and packs a batch while another runs the one before."""

from __future__ import annotations

import collections
import pickle
import queue
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fanfold.errors import ArgumentError, CheckpointError, Error
from fanfold.stream.bolts.kernels.engine import Engine, Outcome
from fanfold.stream.bolts.kernels.sizing import Limits, Sizer
from fanfold.stream.failures import Failure
from fanfold.stream.protocol import Collector, Context, Processor, Received
from fanfold.stream.state import Store
from fanfold.stream.values import as_list, bytes_each, concatenate, select

# Until the kernel has taken a tuple, one that it refuses may well show that the kernel is wrong. Such tuples
# are kept unacked for this long, and become dead letters only if others turn out to be fine.
_DOUBT_SECONDS = 1.0


@dataclass
class _Waiting:
    received: Received
    bytes_each: int
    taken: int = 0


class _Slice(NamedTuple):
    received: Received
    start: int
    stop: int


@dataclass
class _Cut:
    slices: list[_Slice] = field(default_factory=list)
    size: int = 0


class Batcher(Processor):
    def __init__(self, context: Context, collector: Collector, engine: Engine, limits: Limits) -> None:
        self._collector, self._engine, self._limits = collector, engine, limits
        self._sizer = Sizer(limits)
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._count = self._bytes = 0
        self._updates = _Updates(context, engine)
        self._idle = threading.Event()
        self._idle.set()
        self._orders: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._doubts: list[tuple[_Cut, Outcome]] | None = []  # None once the kernel has taken a tuple
        self._doubted_at = 0.0
        threading.Thread(target=self._serve, name=f"{context.name} device", daemon=True).start()

    def execute(self, received: Received) -> None:
        if received.role == "params":
            while self._waiting:
                self._launch()
            self._idle.wait()
            self._collector.reject(received, self._updates.apply(as_list(received.message.values)))
            return self._collector.ack(received)
        self._waiting.append(waiting := _Waiting(received, bytes_each(received.message.values)))
        self._count += len(received.message)
        self._bytes += len(received.message) * waiting.bytes_each
        while self._count >= self._sizer.count or self._bytes >= self._limits.bytes:
            self._launch()

    def flush(self) -> float | None:
        if not self._idle.is_set():
            return None  # the device's thread wakes this one
        now = time.perf_counter()
        if self._waiting:
            if (patience := self._waiting[0].received.arrived + self._limits.deadline - now) > 0:
                return patience
            self._launch()
        elif self._doubts:
            if (patience := self._doubted_at + _DOUBT_SECONDS - now) > 0:
                return patience
            raise self._updates.explained(self._doubts[0][1].refusal or AssertionError())
        return None

    def close(self, completed: bool) -> None:
        self._orders.put(None)
        self._updates.close(completed)

    def _launch(self) -> None:
        cut = self._cut()
        parts = [select(each.received.message.values, slice(each.start, each.stop)) for each in cut.slices]
        packed = self._engine.pack(concatenate(parts))
        self._idle.wait()
        self._idle.clear()
        self._orders.put(lambda: self._run(cut, packed))

    def _cut(self) -> _Cut:
        cut, count, room = _Cut(), self._sizer.count, self._limits.bytes
        while self._waiting and cut.size < count and room > 0:
            first = self._waiting[0]
            left = len(first.received.message) - first.taken
            if not (size := min(left, count - cut.size, room // first.bytes_each or not cut.size)):
                break
            cut.slices.append(_Slice(first.received, first.taken, first.taken + size))
            cut.size, room, first.taken = cut.size + size, room - size * first.bytes_each, first.taken + size
            self._count, self._bytes = self._count - size, self._bytes - size * first.bytes_each
            if size == left:
                self._waiting.popleft()
        return cut

    # The device's thread.

    def _serve(self) -> None:
        try:
            while (order := self._orders.get()) is not None:
                order()
                del order
                self._idle.set()
                self._collector.wake()
        except BaseException as error:
            self._collector.crash(error)
            self._idle.set()
            while self._orders.get() is not None:
                self._idle.set()
        finally:
            self._engine.close()

    def _run(self, cut: _Cut, packed: Any) -> None:
        began = time.perf_counter()
        outcome = self._engine.run(packed)
        self._collector.count_batch(cut.size)
        if not outcome.failures:
            self._sizer.measure(cut.size, time.perf_counter() - began)
        if self._doubts is not None and outcome.refusal is not None:
            self._doubted_at = self._doubted_at if self._doubts else time.perf_counter()
            return self._doubts.append((cut, outcome))
        for each in *(self._doubts or ()), (cut, outcome):
            self._deliver(*each)
        self._doubts = None

    def _deliver(self, cut: _Cut, outcome: Outcome) -> None:
        parents, values = outcome.outputs()
        failures = collections.deque(sorted(outcome.failures, key=lambda failure: failure[0]))
        end = 0
        for received, start, stop in cut.slices:
            shift, end = start - end, end + stop - start
            first, last = np.searchsorted(parents, (start - shift, end))
            own = parents[first:last] + shift
            is_whole = len(own) == len(received.message) == stop - start and bool((own[1:] > own[:-1]).all())
            self._collector.emit(received, select(values, slice(first, last)), None if is_whole else own)
            rejects = []
            while failures and failures[0][0] < end:
                place, error = failures.popleft()
                rejects.append((place + shift, error))
            self._collector.reject(received, rejects)
            if stop == len(received.message):
                self._collector.ack(received)


class _Updates:
    """Params that have been replaced. They are acked at once, so a restart needs its own copy."""

    def __init__(self, context: Context, engine: Engine) -> None:
        self._engine = engine
        self._names: set[str] = set()
        self._store = (
            Store(context, {"kind": "kernel"}, durable=True) if context.state and context.has_params else None
        )
        if self._store is not None:
            with self._store.transaction() as database:
                database.execute("CREATE TABLE IF NOT EXISTS params (name TEXT PRIMARY KEY, data BLOB)")
                rows = database.execute("SELECT name, data FROM params").fetchall()
            try:
                engine.set_params({name: pickle.loads(data) for name, data in rows})
            except Exception as error:
                self._store.close(remove=False)
                raise CheckpointError(
                    f"cannot use the params in {self._store.path}: {str(error).rstrip('.')}. "
                    "Delete that file to start from params= again."
                ) from None
            self._names.update(name for name, _ in rows)

    def explained(self, refusal: BaseException) -> BaseException:
        """The fault may be in an update rather than in the code, and would then outlast a restart."""
        if self._names:
            kept = "" if self._store is None else f" Delete {self._store.path} to start from params= again."
            refusal.add_note(f"Updates have replaced {', '.join(sorted(self._names))}.{kept}")
        return refusal

    def apply(self, updates: list[Any]) -> list[Failure]:
        failures: list[Failure] = []
        for place, params in enumerate(updates):
            try:
                if not isinstance(params, Mapping):
                    raise ArgumentError(f"an update of params is a dict, not {type(params).__name__}.")
                rows = [] if self._store is None else [(name, _pickled(params[name])) for name in params]
                self._engine.set_params(params)
            except Error as error:
                failures.append((place, error))
                continue
            self._names.update(params)
            if self._store is not None:
                with self._store.transaction() as database:
                    database.executemany("REPLACE INTO params VALUES (?, ?)", rows)
        return failures

    def close(self, completed: bool) -> None:
        if self._store is not None:
            self._store.close(remove=completed)


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value, 5)
    except Exception as error:
        raise ArgumentError(f"with state, a param is stored with pickle, which failed: {error}") from None
