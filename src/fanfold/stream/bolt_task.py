"""One task of a bolt, on any runner: its inbox, its loop, and the collector that it emits to."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.failures import Failure
from fanfold.stream.graph import Graph
from fanfold.stream.messages import Batch, Delivery, Mark, Message
from fanfold.stream.metrics import Meter
from fanfold.stream.protocol import DEAD, MAIN, Bolt, Context, Processor, Received
from fanfold.stream.routing import Router
from fanfold.stream.values import Values

INBOX_BATCHES = 16


class Transport(Protocol):
    """The runner's side. Any thread may call it."""

    def send(self, deliveries: list[Delivery], receipt: Any) -> None:
        """Anchored to a message that is not yet acked. It blocks while a target is full."""

    def ack(self, receipt: Any) -> None: ...

    def crash(self, error: BaseException) -> None: ...


class BoltTask:
    """One thread calls `run`. Any may call the rest."""

    def __init__(self, graph: Graph, context: Context, meter: Meter, transport: Transport) -> None:
        component = graph.components[context.component]
        assert isinstance(component.step, Bolt)
        self._bolt, self._context = component.step, context
        # Each task has the same tuple from an all grouping, and its outputs must differ from the others'.
        is_copied = any(each.grouping == "all" and each.role == "tuples" for each in component.inputs)
        hop = context.name if is_copied else context.component
        self._collector = _Collector(
            Router(graph, context, meter), meter, transport, hop, self._bolt.rebatches
        )
        self._collector.wake = self._wake
        self._is_woken = False
        self._inbox: collections.deque[Received] = collections.deque()
        lock = threading.Lock()
        self._has_message, self._has_room = threading.Condition(lock), threading.Condition(lock)
        self._processor: Processor | None = None
        self._completed: bool | None = None  # set to stop it
        self.opened = threading.Event()

    @property
    def settled(self) -> bool:
        return self._processor is not None and self._processor.settled

    def put(self, message: Message, role: str, receipt: Any) -> None:
        """Blocks while the inbox is full."""
        received = Received(message, role, time.perf_counter(), receipt)
        with self._has_room:
            while len(self._inbox) >= INBOX_BATCHES and self._completed is None:
                self._has_room.wait()
            if self._completed is None:
                self._inbox.append(received)
                self._has_message.notify()

    def stop(self, completed: bool) -> None:
        with self._has_room:
            self._completed = completed
            self._has_message.notify_all()
            self._has_room.notify_all()

    def run(self) -> None:
        """Until it is stopped."""
        processor = self._processor = self._bolt.open(self._context, self._collector)
        try:
            self.opened.set()
            while self._completed is None:
                self._wait(processor.flush())
                for _ in range(INBOX_BATCHES):
                    if (received := self._take()) is None:
                        break
                    processor.execute(received)
        finally:
            processor.close(bool(self._completed))

    def _wait(self, seconds: float | None) -> None:
        with self._has_message:
            if not self._inbox and self._completed is None and not self._is_woken:
                self._has_message.wait(seconds)
            self._is_woken = False

    def _wake(self) -> None:
        with self._has_message:
            self._is_woken = True
            self._has_message.notify()

    def _take(self) -> Received | None:
        with self._has_room:
            if not self._inbox or self._completed is not None:
                return None
            self._has_room.notify()
            return self._inbox.popleft()


class _Collector:
    wake: Callable[[], None]

    def __init__(self, router: Router, meter: Meter, transport: Transport, hop: str, rebatches: bool) -> None:
        self._router, self._meter, self._transport = router, meter, transport
        self._hop, self._rebatches = hop, rebatches
        self.crash, self.is_read = transport.crash, router.has_readers

    def emit(self, received: Received, values: Values, parents: NDArray[np.intp] | None = None) -> None:
        if not self._router.has_readers(MAIN):
            self._meter.count(emitted=len(values))
        elif len(values):
            self.send(received, MAIN, received.message.derive(values, parents, self._hop))

    def reject(self, received: Received, failures: Sequence[Failure]) -> None:
        if failures:
            self._transport.send(self._router.dead_letters(received.message, failures), received.receipt)

    def send(self, received: Received, stream: str, message: Batch | Mark) -> None:
        if isinstance(message, Batch):
            self._meter.count(**{"failed" if stream == DEAD else "emitted": len(message)})
        if deliveries := self._router.deliveries(stream, message):
            self._transport.send(deliveries, received.receipt)

    def ack(self, received: Received) -> None:
        if isinstance(received.message, Batch):
            self._meter.ack(count := len(received.message), time.perf_counter() - received.arrived)
            if not self._rebatches:
                self.count_batch(count)
        self._transport.ack(received.receipt)

    def count_batch(self, size: int) -> None:
        self._meter.count(batches=1, batched=size)
