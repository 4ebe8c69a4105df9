"""A topology in Storm's LocalCluster, which lasts as long as the run."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fanfold.errors import ServerError
from fanfold.stream.metrics import Metrics
from fanfold.stream.page.server import Page
from fanfold.stream.signals import draining_on_signals
from fanfold.stream.storm import frames, specs
from fanfold.stream.storm.building import java_command
from fanfold.stream.storm.frames import Frame, FrameWriter
from fanfold.stream.storm.payloads import Seal
from fanfold.stream.storm.statuses import Status, Statuses
from fanfold.stream.topology import Topology, graph_of

_STOPPING_SECONDS = 15.0
# Deletes the folder once the JVM has ended, even if this process was killed.
_THEN_SWEEP = ("/bin/sh", "-c", '"$@" "$0"; status=$?; rm -rf -- "$0"; exit $status')


class LocalRun:
    """Like the embedded runner's `Running`. Each task builds the topology from the file for itself."""

    def __init__(
        self,
        topology: Topology,
        file: Path,
        arguments: Sequence[str],
        config: Mapping[str, Any],
        page: str | None,
    ) -> None:
        graph = graph_of(topology)
        self._statuses = Statuses(graph)
        with contextlib.ExitStack() as stack:
            self.url = page and stack.enter_context(contextlib.closing(Page(graph, self.metrics, page))).url
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fanfold-storm-")))
            command = java_command("Local", f"-Djava.io.tmpdir={folder}", f"-Dstorm.home={folder}")
            spec = specs.spec_of(topology, str(file.absolute()), arguments, config)
            spec["state"] = spec["state"] or str(folder / "state")  # a task may have to start again
            for name, contents in (files := specs.files_of(spec)).items():
                (folder / name).write_bytes(contents)
            self._seal = Seal(files[specs.KEY])
            # In a session of its own, so that Ctrl-C comes only here.
            self._java = subprocess.Popen(
                [*_THEN_SWEEP, folder, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            stack.callback(self._stop)
            self._cleanup = stack.pop_all()

    def metrics(self) -> dict[str, Metrics]:
        return self._statuses.metrics()

    def wait(self) -> dict[str, Metrics]:
        with self._cleanup, draining_on_signals(lambda: self._order(Frame(frames.DRAIN))):
            completed = self._follow()
            if completed is not None:
                self._order(Frame(frames.STOP, completed))
                for _ in self._news():  # a task may yet fail as it closes
                    pass
            if self._java.wait() or completed is None:
                raise ServerError(
                    f"Storm ended with status {self._java.returncode}. FANFOLD_STORM_LOG=info shows its log."
                )
        return self.metrics()

    def _follow(self) -> bool | None:
        """Until it is over. True if every spout ran out, and None if Storm has gone."""
        latest = self._statuses.latest
        # Once all are done, each is heard from twice more, so that its figures are final.
        unheard = dict.fromkeys(latest, 2)
        for status in self._news():
            if not all(each and each.done for each in latest.values()):
                unheard = dict.fromkeys(latest, 2)
                continue
            unheard[status.component, status.task] -= 1
            if max(unheard.values()) <= 0:
                return all(each and each.completed for each in latest.values())
        return None

    def _news(self) -> Iterator[Status]:
        assert self._java.stdout is not None
        with contextlib.suppress(EOFError):
            while (frame := frames.read_frame(self._java.stdout)).kind == frames.STATUS:
                self._statuses.note(status := self._seal.unsealed(frame.parts[0].payload))
                yield status
            raise ServerError(frame.parts[0].payload.decode(errors="replace"))

    def _order(self, frame: Frame) -> None:
        assert self._java.stdin is not None
        with contextlib.suppress(BrokenPipeError, RuntimeError):  # a signal came as STOP was being written
            FrameWriter(self._java.stdin).write(frame)

    def _stop(self) -> None:
        try:
            self._java.communicate(timeout=_STOPPING_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._java.pid, signal.SIGKILL)
            self._java.communicate()
