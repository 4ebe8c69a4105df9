"""How far a lane has been acked without a gap."""

from __future__ import annotations


class Floor:
    """Every offset below `value` is acked. Stretches are read end to end, and acked in any order."""

    def __init__(self, value: int) -> None:
        self.value = value
        self._beyond: dict[int, int] = {}

    def ack(self, start: int, stop: int) -> None:
        self._beyond[start] = stop
        while self.value in self._beyond:
            self.value = self._beyond.pop(self.value)
