"""A thread that pulls from an iterable, which may block for any time between two items."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

_LAST_ITEM_SECONDS = 0.1


class Feeder:
    """It runs only a few items ahead. The per-item path takes no lock, as it sets the spout's speed."""

    def __init__(self, source: Iterable[Any], name: str) -> None:
        self._room = 1
        self.ended = False  # and all has been taken
        self._items: list[Any] = []
        self._filled, self._emptied, self._done = threading.Event(), threading.Event(), threading.Event()
        self._wanted = self._stopped = False
        self._error: BaseException | None = None
        threading.Thread(target=self._feed, args=(source,), name=f"{name} feeder", daemon=True).start()

    def take(self, most: int, timeout: float) -> list[Any]:
        items = self._items
        if not items and not self._done.is_set():
            self._filled.clear()
            self._wanted = True
            if not items and not self._done.is_set():
                self._filled.wait(_LAST_ITEM_SECONDS if self._stopped else timeout)
            self._wanted = False
        was_done = self._done.is_set() or self._stopped
        taken = items[:most]
        del items[: len(taken)]
        self._emptied.set()
        if was_done and not taken:
            if self._error is not None:
                raise self._error
            self.ended = True
        return taken

    def allow(self, room: int) -> None:
        """Let it run this many items ahead."""
        self._room = room
        if self._stopped:
            self._room = 0

    def stop(self) -> None:
        """Pull no more. An iterable that is waiting for its next item is given a moment, and then left."""
        self._stopped, self._room = True, 0
        self._emptied.set()

    def _feed(self, source: Iterable[Any]) -> None:
        items = self._items
        try:
            for item in source:
                items.append(item)
                if self._wanted:
                    self._wanted = False
                    self._filled.set()
                if len(items) >= self._room and not self._wait_for_room():
                    break
        except BaseException as error:
            self._error = error
        self._done.set()
        self._filled.set()

    def _wait_for_room(self) -> bool:
        while True:
            self._emptied.clear()
            if self._stopped or len(self._items) < self._room:
                return not self._stopped
            self._emptied.wait()
