"""The runner that needs no server: each task is a thread of this process."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from fanfold.float_mode import in_default_mode
from fanfold.stream.bolt_task import BoltTask
from fanfold.stream.graph import Graph
from fanfold.stream.messages import Delivery
from fanfold.stream.metrics import Meter, Metrics
from fanfold.stream.protocol import Context, Spout
from fanfold.stream.signals import draining_on_signals
from fanfold.stream.spout_task import SpoutTask

_WATCH_SECONDS = 0.05
_ABORT_SECONDS = 2.0  # how long a failed run waits for its tasks to close


class _Tree:
    """All that has come of one emission. It is done when every message in it has been acked."""

    __slots__ = ("id", "spout", "unacked")

    def __init__(self, spout: SpoutTask, id: int) -> None:
        self.spout, self.id, self.unacked = spout, id, 1


class Running:
    """A topology at work. As a context manager, it drains at the end of the block."""

    def __init__(self, graph: Graph, state: Path | None, page: int | str | None = None) -> None:
        self._graph = graph
        self._lock = threading.Lock()
        self._meters: dict[str, list[Meter]] = {name: [] for name in graph.components}
        self._bolts: dict[tuple[str, int], BoltTask] = {}
        self._spouts: dict[str, SpoutTask | None] = {}
        self._threads: list[threading.Thread] = []
        self._draining = False
        self._completed = False
        self._error: BaseException | None = None
        self._over = threading.Event()
        self._cleanup = contextlib.ExitStack()
        self.url: str | None = None  # of the live page
        if page is not None:
            from fanfold.stream.page.server import Page  # most runs need no HTTP server

            self.url = self._cleanup.enter_context(contextlib.closing(Page(graph, self.metrics, page))).url
        transport = _Transport(self._bolts, self._crash)
        loops: list[tuple[Context, Callable[[], None]]] = []
        for component in graph.components.values():
            for task in range(component.tasks):
                context, meter = graph.context(component, task, state), Meter()
                self._meters[component.name].append(meter)
                if isinstance(component.step, Spout):
                    self._spouts[context.name] = None
                    loops.append((context, functools.partial(self._pump, context, meter, transport)))
                else:
                    bolt = self._bolts[component.name, task] = BoltTask(graph, context, meter, transport)
                    loops.append((context, bolt.run))
        for context, loop in loops:
            self._threads.append(
                threading.Thread(target=self._guard, args=(context, loop), name=context.name, daemon=True)
            )
            self._threads[-1].start()

    def metrics(self) -> dict[str, Metrics]:
        """Each component's figures so far."""
        return {name: sum(map(Meter.read, meters), Metrics()) for name, meters in self._meters.items()}

    def stop(self) -> dict[str, Metrics]:
        """Read no more, finish all that has been read, and give the final figures."""
        self._drain()
        return self.wait()

    def wait(self, timeout: float | None = None) -> dict[str, Metrics]:
        """Until every spout has run out and all is done. On the main thread, Ctrl-C and SIGTERM drain.

        Raises what ended the run, if something did, or TimeoutError, which leaves it running.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            with draining_on_signals(self._drain):
                while not self._over.wait(_WATCH_SECONDS):
                    if deadline is not None and time.monotonic() >= deadline:
                        raise TimeoutError(f"the topology is still running after {timeout} s.")
        except KeyboardInterrupt as interrupt:
            self._crash(interrupt)
        self._join()
        if self._error is not None:
            raise self._error
        return self.metrics()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _drain(self) -> None:
        self._draining = True
        for spout in filter(None, self._spouts.values()):
            spout.drain()

    def _join(self) -> None:
        deadline = time.monotonic() + _ABORT_SECONDS
        for thread in self._threads:
            thread.join(None if self._error is None else max(deadline - time.monotonic(), 0))
        self._cleanup.close()

    @in_default_mode
    def _guard(self, context: Context, loop: Callable[[], None]) -> None:
        try:
            loop()
        except BaseException as error:
            error.add_note(f"in the component {context.component!r} of the topology {context.topology!r}")
            self._crash(error)

    def _crash(self, error: BaseException) -> None:
        with self._lock:
            self._error = self._error or error
        self._end(completed=False)

    def _end(self, completed: bool) -> None:
        with self._lock:
            if self._over.is_set():
                return
            self._completed = completed
            self._over.set()
        for bolt in self._bolts.values():
            bolt.stop(completed)

    def _pump(self, context: Context, meter: Meter, transport: _Transport) -> None:
        # Nothing is taken from a source until every bolt is ready for it.
        for bolt in self._bolts.values():
            while not bolt.opened.wait(_WATCH_SECONDS):
                if self._over.is_set():
                    return
        spout = self._spouts[context.name] = SpoutTask(self._graph, context, meter)
        try:
            if self._draining:
                spout.drain()
            while not self._over.is_set():
                for id, deliveries in spout.poll():
                    transport.send(deliveries, tree := _Tree(spout, id))
                    transport.ack(tree)
                if spout.finished:
                    self._end_if_done()
        finally:
            spout.close(self._completed)

    def _end_if_done(self) -> None:
        spouts = [each for each in self._spouts.values() if each is not None and each.finished]
        if len(spouts) == len(self._spouts) and all(bolt.settled for bolt in self._bolts.values()):
            self._end(all(spout.completed for spout in spouts))


class _Transport:
    def __init__(
        self, bolts: dict[tuple[str, int], BoltTask], crash: Callable[[BaseException], None]
    ) -> None:
        self._bolts, self.crash = bolts, crash
        self._lock = threading.Lock()

    def send(self, deliveries: list[Delivery], receipt: _Tree) -> None:
        with self._lock:
            receipt.unacked += len(deliveries)
        for component, task, message, role in deliveries:
            self._bolts[component, task].put(message, role, receipt)

    def ack(self, receipt: _Tree) -> None:
        with self._lock:
            receipt.unacked -= 1
            is_done = not receipt.unacked
        if is_done:
            receipt.spout.ack(receipt.id)
