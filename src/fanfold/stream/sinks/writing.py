"""What sinks have in common: a tuple is acked only once it has been written."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from fanfold.stream.encoding import formatted
from fanfold.stream.protocol import Collector, Processor, Received
from fanfold.stream.values import as_list


class Writer(Processor):
    """Batches that are waiting together are written together."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self._items: list[Any] = []
        self._unacked: list[Received] = []

    @abstractmethod
    def format(self, value: Any) -> Any:
        """What this raises makes the tuple a dead letter."""

    @abstractmethod
    def write(self, items: list[Any]) -> None:
        """Returns once they would survive a crash."""

    def execute(self, received: Received) -> None:
        items, failures = formatted(as_list(received.message.values), self.format)
        self.collector.reject(received, failures)
        self._items += items
        self._unacked.append(received)

    def flush(self) -> None:
        if self._items:
            self.write(self._items)
        for received in self._unacked:
            self.collector.ack(received)
        self._items, self._unacked = [], []
