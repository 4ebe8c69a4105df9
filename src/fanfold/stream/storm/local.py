"""A topology in Storm's LocalCluster, which lasts as long as the run."""

from __future__ import annotations

import contextlib
import json
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fanfold.errors import ServerError
from fanfold.stream.graph import Graph
from fanfold.stream.metrics import Metrics
from fanfold.stream.page.server import Page
from fanfold.stream.signals import draining_on_signals
from fanfold.stream.storm import specs
from fanfold.stream.storm.building import java_command
from fanfold.stream.storm.statuses import Status, Statuses

_STOPPING_SECONDS = 15.0


class LocalRun:
    """Like the embedded runner's `Running`. Each task builds the topology from the file for itself."""

    def __init__(
        self, graph: Graph, file: Path, arguments: Sequence[str], config: Mapping[str, Any], page: str | None
    ) -> None:
        self._statuses = Statuses(graph)
        self._draining = threading.Event()
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fanfold-storm-")))
            command = java_command("Local", f"-Djava.io.tmpdir={folder}", f"-Dstorm.home={folder}")
            self.url = page and stack.enter_context(contextlib.closing(Page(graph, self.metrics, page))).url
            spec = specs.spec_of(graph, str(file.absolute()), arguments, config) | {
                "scratch": str(folder / "state")
            }
            (folder / specs.SPEC).write_text(json.dumps(spec))
            (folder / specs.KEY).write_bytes(secrets.token_bytes(specs.KEY_BYTES))
            # In a session of its own, so that Ctrl-C comes only here.
            self._java = subprocess.Popen(
                [*command, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            stack.callback(self._stop)
            self._cleanup = stack.pop_all()

    def metrics(self) -> dict[str, Metrics]:
        return self._statuses.metrics()

    def wait(self) -> dict[str, Metrics]:
        with self._cleanup, draining_on_signals(self._draining.set):
            if self._follow():
                self._order("completed")
        return self.metrics()

    def _follow(self) -> bool:
        """Until it is over. True if every spout ran out."""
        assert self._java.stdout is not None
        latest = self._statuses.latest
        # Once all are done, each is heard from twice more, so that its figures are final.
        unheard = dict.fromkeys(latest, 2)
        for line in self._java.stdout:
            if not line.startswith(b'{"component"'):
                continue
            self._statuses.note(status := Status.decoded(line))
            if status.error is not None:
                raise ServerError(f"the component {status.component!r} failed on Storm:\n{status.error}")
            if self._draining.is_set() and not status.done:
                self._order("drain")
            if not all(each and each.done for each in latest.values()):
                unheard = dict.fromkeys(latest, 2)
                continue
            unheard[status.component, status.task] -= 1
            if max(unheard.values()) <= 0:
                return all(each and each.completed for each in latest.values())
        raise ServerError(
            f"Storm ended with status {self._java.wait()}. FANFOLD_STORM_LOG=info shows its log."
        )

    def _order(self, order: str) -> None:
        assert self._java.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._java.stdin.write(f"{order}\n".encode())
            self._java.stdin.flush()

    def _stop(self) -> None:
        try:
            self._java.communicate(timeout=_STOPPING_SECONDS)
        except subprocess.TimeoutExpired:
            self._java.kill()
            self._java.communicate()
