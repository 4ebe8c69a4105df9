"""A window's outputs, kept until they are known to be out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fanfold.stream.bolts.windows.storage import Storage
from fanfold.stream.messages import Batch, Mark
from fanfold.stream.protocol import CHUNK_BYTES, Collector, Received
from fanfold.stream.values import bytes_each

_MOST_PER_BATCH = 1024


@dataclass
class _Output:
    stream: str
    values: list[Any]
    mark: str | None = None  # to which it was last anchored


class Outbox:
    """The task is their source. They are numbered in order, so a window downstream knows a replay."""

    def __init__(self, lane: str, storage: Storage, count: int) -> None:
        self._lane, self._storage = lane, storage
        self.count = count
        self._outputs = {offset: _Output(*output) for offset, output in storage.outbox().items()}

    @property
    def floor(self) -> int:
        return next(iter(self._outputs), self.count)

    @property
    def is_empty(self) -> bool:
        return not self._outputs

    def add(self, stream: str, values: list[Any]) -> None:
        step = max(min(_MOST_PER_BATCH, CHUNK_BYTES // bytes_each(values)), 1) if values else 1
        for start in range(0, len(values), step):
            output = self._outputs[self.count] = _Output(stream, values[start : start + step])
            self._storage.add_output(self.count, stream, output.values)
            self.count += len(output.values)

    def confirm(self, mark: Mark) -> None:
        if mark.confirms is not None:
            done = [offset for offset, output in self._outputs.items() if output.mark == mark.confirms]
            self._storage.remove("outbox", done)
            for offset in done:
                del self._outputs[offset]

    def send(self, received: Received, collector: Collector) -> None:
        """What has not been sent, and what went with an earlier mark of this spout that did not succeed."""
        mark: Mark = received.message
        for offset, output in self._outputs.items():
            if output.mark is None or (
                output.mark != mark.id and _spout_of(output.mark) == _spout_of(mark.id)
            ):
                output.mark = mark.id
                batch = Batch(output.values, self._lane, range(offset, offset + len(output.values)))
                collector.send(received, output.stream, batch)


def _spout_of(mark: str) -> str:
    return mark.partition("/")[0]
