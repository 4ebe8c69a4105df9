"""The Python process of one task. Its arguments are the folder of the spec, the component and the task."""

from __future__ import annotations

import contextlib
import json
import os
import select
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NoReturn

from fanfold.children import tie_in_kernel
from fanfold.errors import Error, InputError
from fanfold.float_mode import in_default_mode
from fanfold.stream.bolt_task import BoltTask
from fanfold.stream.graph import Graph
from fanfold.stream.loading import load_topology
from fanfold.stream.messages import Delivery, describe
from fanfold.stream.metrics import Meter
from fanfold.stream.protocol import Context, Spout
from fanfold.stream.routing import Router
from fanfold.stream.spout_task import SpoutTask
from fanfold.stream.storm import frames, specs
from fanfold.stream.storm.frames import Frame, FrameWriter, Part
from fanfold.stream.storm.payloads import Packer, Seal, Unsigned
from fanfold.stream.storm.statuses import Status, Statuses
from fanfold.stream.topology import graph_of

_STATUS_SECONDS = 0.2


class _Child:
    def __init__(
        self, folder: Path, component: str, task: int, incoming: IO[bytes], outgoing: IO[bytes]
    ) -> None:
        self._folder, self._component, self._task = folder, component, task
        self._incoming, self._writer = incoming, FrameWriter(outgoing)
        self._meter = Meter()
        self._seal = Seal((folder / specs.KEY).read_bytes())
        self._has_warned = False

    def run(self) -> None:
        spec = json.loads((self._folder / specs.SPEC).read_text())
        if spec["version"] != specs.VERSION:
            raise InputError("the topology was submitted by another version of fanfold than this worker's.")
        # Relative paths mean what they did where it was started, if that folder is here too.
        os.chdir(spec["cwd"] if os.path.isdir(spec["cwd"]) else self._folder)
        graph = graph_of(load_topology(self._folder / spec["file"], spec["arguments"]))
        if specs.components_of(graph) != spec["components"]:
            raise InputError(f"{spec['file']} must build the same topology each time that it runs.")
        if self._component == specs.MONITOR:
            return self._run_monitor(graph, spec["page"])
        component = graph.components[self._component]
        context = graph.context(component, self._task, spec["state"] and Path(spec["state"]))
        context = replace(context, resumes=spec["resumes"])
        self._packer = Packer(graph, Router(graph, context, self._meter), self._seal)
        (self._run_spout if isinstance(component.step, Spout) else self._run_bolt)(graph, context)

    @in_default_mode
    def _run_spout(self, graph: Graph, context: Context) -> None:
        spout = SpoutTask(graph, context, self._meter)
        ending: list[bool] = []
        orders: dict[bytes, Callable[[Frame], object]] = {
            frames.ACK: lambda frame: spout.ack(frame.id),
            frames.FAIL: lambda frame: spout.fail(frame.id),
            frames.DRAIN: lambda frame: spout.drain(),
        }
        self._start(lambda: ending.append(self._listen(orders)))
        self._start(lambda: self._report(lambda: (spout.finished, spout.completed)))
        while not ending:
            for id, deliveries in spout.poll():
                if deliveries:
                    self.send(deliveries, id)
                else:
                    spout.ack(id)
        spout.close(ending[0])

    @in_default_mode
    def _run_bolt(self, graph: Graph, context: Context) -> None:
        bolt = BoltTask(graph, context, self._meter, self)

        def receive(frame: Frame) -> None:
            try:
                message, role = self._seal.unsealed(frame.parts[0].payload)
            except Unsigned:
                self._warn_of_a_stranger()
            except Exception as error:
                self.send(self._packer.unreadable(frame.parts[0].payload, error), frame.id)
            else:
                return bolt.put(message, role, frame.id)
            self.ack(frame.id)

        self._start(lambda: bolt.stop(self._listen({frames.MESSAGE: receive})))
        self._start(lambda: self._report(lambda: (bolt.settled, True)))
        bolt.run()

    def _run_monitor(self, graph: Graph, address: str) -> None:
        from fanfold.stream.page.server import Page

        statuses = Statuses(graph)

        def receive(frame: Frame) -> None:
            try:
                statuses.note(self._seal.unsealed(frame.parts[0].payload))
            except Unsigned:
                self._warn_of_a_stranger()
            self.ack(frame.id)

        print(f"fanfold: the live page is at {Page(graph, statuses.metrics, address).url}")
        self._listen({frames.MESSAGE: receive})

    def _warn_of_a_stranger(self) -> None:
        if not self._has_warned:
            print(f"fanfold: {self._component} is dropping tuples that this topology did not sign.")
        self._has_warned = True

    # The bolt's transport.

    def send(self, deliveries: list[Delivery], receipt: int) -> None:
        self._writer.write(Frame(frames.EMIT, receipt, self._packer.parts(deliveries)))

    def ack(self, receipt: int) -> None:
        self._writer.write(Frame(frames.ACK, receipt))

    def crash(self, error: BaseException) -> NoReturn:
        cause = describe(error) if isinstance(error, Error) else "".join(traceback.format_exception(error))
        text = f"the component {self._component!r} failed on Storm:\n{cause.rstrip()}"
        try:
            self._writer.write(Frame(frames.ERROR, 0, [Part(text.encode(errors="replace"))]))
        finally:  # even if the worker has gone
            os._exit(1)

    # Its other threads.

    def _start(self, loop: Callable[[], Any]) -> None:
        def guarded() -> None:
            try:
                loop()
            except BaseException as error:
                self.crash(error)

        threading.Thread(target=guarded, daemon=True).start()

    def _listen(self, orders: dict[bytes, Callable[[Frame], object]]) -> bool:
        """Until it is told to stop. True if the topology has completed."""
        with contextlib.suppress(EOFError):
            while (frame := frames.read_frame(self._incoming)).kind != frames.STOP:
                if frame.kind in orders:
                    orders[frame.kind](frame)
            return bool(frame.id)
        return False

    def _report(self, progress: Callable[[], tuple[bool, bool]]) -> None:
        while True:
            done, completed = progress()
            status = Status(self._component, self._task, os.getpid(), self._meter.read(), done, completed)
            self._writer.write(Frame(frames.STATUS, 0, [Part(self._seal.sealed(status))]))
            time.sleep(_STATUS_SECONDS)


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """The frames get descriptors of their own, so that the user's code can print, read and fork."""
    incoming, outgoing, nothing = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, each) for each in (incoming, outgoing)])
    return open(incoming, "rb"), open(outgoing, "wb")


def _die_with_worker(outgoing: IO[bytes]) -> None:
    def watch() -> None:
        poller = select.poll()
        poller.register(outgoing, select.POLLERR | select.POLLHUP)
        poller.poll()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    tie_in_kernel()


def main() -> None:
    folder, component, task = sys.argv[1:]
    incoming, outgoing = _take_pipes()
    _die_with_worker(outgoing)
    child = _Child(Path(folder), component, int(task), incoming, outgoing)
    try:
        child.run()
        sys.stdout.flush()
    except BaseException as error:
        child.crash(error)
    os._exit(0)  # a source's thread may be blocked for good


if __name__ == "__main__":
    main()
