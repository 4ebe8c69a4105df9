"""The Python process of one task. Its arguments are the folder of the spec, the component and the task."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NoReturn

from fanfold.errors import Error, InputError
from fanfold.stream.bolt_task import BoltTask
from fanfold.stream.graph import Graph
from fanfold.stream.loading import load_topology
from fanfold.stream.messages import Delivery, describe
from fanfold.stream.metrics import Meter
from fanfold.stream.protocol import Context, Spout
from fanfold.stream.spout_task import SpoutTask
from fanfold.stream.storm import frames, specs
from fanfold.stream.storm.frames import Frame, FrameWriter, Part
from fanfold.stream.storm.statuses import Status, Statuses

_STATUS_SECONDS = 0.1
_CLOSING_SECONDS = 3.0


class _Child:
    def __init__(
        self, folder: Path, component: str, task: int, incoming: IO[bytes], outgoing: IO[bytes]
    ) -> None:
        self._folder, self._component, self._task = folder, component, task
        self._incoming, self._writer = incoming, FrameWriter(outgoing)
        self._meter = Meter()
        self._key = (folder / specs.KEY).read_bytes()
        self._places: dict[str, int] = {}

    def run(self) -> None:
        spec = json.loads((self._folder / specs.SPEC).read_text())
        # Relative paths mean what they did where it was started, if that folder is here too.
        os.chdir(spec["cwd"] if os.path.isdir(spec["cwd"]) else self._folder)
        topology = load_topology(self._folder / spec["file"], spec["arguments"])
        graph = topology._graph()
        if specs.components_of(graph) != spec["components"]:
            raise InputError(f"{spec['file']} must build the same topology each time that it runs.")
        self._places = {name: place for place, name in enumerate(graph.components)}
        if self._component == specs.MONITOR:
            return self._run_monitor(graph, spec["page"])
        component = graph.components[self._component]
        context = graph.context(component, self._task, topology.state)
        if topology.state is None and spec["scratch"] is not None:
            context = replace(context, state=Path(spec["scratch"]))
        (self._run_spout if isinstance(component.step, Spout) else self._run_bolt)(graph, context)

    def _run_spout(self, graph: Graph, context: Context) -> None:
        spout, ending = SpoutTask(graph, context, self._meter), []
        orders: dict[bytes, Callable[[Frame], object]] = {
            frames.ACK: lambda frame: spout.ack(frame.id),
            frames.FAIL: lambda frame: spout.fail(frame.id),
            frames.DRAIN: lambda frame: spout.drain(),
        }
        self._start(self._listen, orders, ending.append)
        self._start(self._report, lambda: (spout.finished, spout.completed))
        while not ending:
            for id, deliveries in spout.poll():
                if deliveries:
                    self.send(deliveries, id)
                else:
                    spout.ack(id)
        spout.close(ending[0])

    def _run_bolt(self, graph: Graph, context: Context) -> None:
        bolt = BoltTask(graph, context, self._meter, self)

        def receive(frame: Frame) -> None:
            if (contents := frames.unsealed(frame.parts[0].payload, self._key)) is None:
                return self.ack(frame.id)
            bolt.put(contents[0], contents[1], frame.id)

        self._start(self._listen, {frames.MESSAGE: receive}, bolt.stop)
        self._start(self._report, lambda: (bolt.settled, True))
        bolt.run()

    def _run_monitor(self, graph: Graph, address: str) -> None:
        from fanfold.stream.page.server import Page

        statuses = Statuses(graph)

        def receive(frame: Frame) -> None:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):  # it is not signed
                statuses.note(Status.decoded(frame.parts[0].payload))
            self.ack(frame.id)

        Page(graph, statuses.metrics, address)
        self._listen({frames.MESSAGE: receive}, lambda completed: os._exit(0))

    # The bolt's transport.

    def send(self, deliveries: list[Delivery], receipt: int) -> None:
        parts = [
            Part(frames.sealed((message, role), self._key), self._places[component], task)
            for component, task, message, role in deliveries
        ]
        self._writer.write(Frame(frames.EMIT, receipt, parts))

    def ack(self, receipt: int) -> None:
        self._writer.write(Frame(frames.ACK, receipt))

    def crash(self, error: BaseException) -> NoReturn:
        text = describe(error) if isinstance(error, Error) else "".join(traceback.format_exception(error))
        with contextlib.suppress(OSError):  # the worker has gone
            self._send_status(error=text)
            self._writer.write(Frame(frames.ERROR, 0, [Part(text.encode(errors="replace"))]))
        os._exit(1)

    # Its other threads.

    def _start(self, loop: Callable[..., None], *arguments: Any) -> None:
        def guarded() -> None:
            try:
                loop(*arguments)
            except BaseException as error:
                self.crash(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _listen(self, orders: dict[bytes, Callable[[Frame], object]], stop: Callable[[bool], object]) -> None:
        completed = False
        with contextlib.suppress(EOFError):
            while (frame := frames.read_frame(self._incoming)).kind != frames.STOP:
                if frame.kind in orders:
                    orders[frame.kind](frame)
            completed = bool(frame.id)
        stop(completed)
        time.sleep(_CLOSING_SECONDS)
        os._exit(0)

    def _report(self, progress: Callable[[], tuple[bool, bool]]) -> None:
        """Writing fails once the worker has died, which ends this process too."""
        while True:
            self._send_status(*progress())
            time.sleep(_STATUS_SECONDS)

    def _send_status(self, done: bool = False, completed: bool = False, error: str | None = None) -> None:
        status = Status(self._component, self._task, os.getpid(), self._meter.read(), done, completed, error)
        self._writer.write(Frame(frames.STATUS, 0, [Part(status.encoded())]))


def main() -> None:
    folder, component, task = sys.argv[1:]
    # The frames get descriptors of their own, so that the user's code can print and read as it likes.
    incoming, outgoing = open(os.dup(0), "rb"), open(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    child = _Child(Path(folder), component, int(task), incoming, outgoing)
    try:
        child.run()
    except BaseException as error:
        child.crash(error)
    sys.stdout.flush()
    os._exit(0)  # a source's thread may be blocked for good


if __name__ == "__main__":
    main()
