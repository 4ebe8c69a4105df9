"""Ctrl-C and SIGTERM, for a running topology."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def draining_on_signals(drain: Callable[[], None]) -> Iterator[None]:
    """The first signal drains, and a second gives up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals: list[int] = []

    def handle(number: int, frame: Any) -> None:
        if signals:
            raise KeyboardInterrupt
        signals.append(number)
        drain()
        print("fanfold: finishing the tuples in flight. Press Ctrl-C again to give up.", file=sys.stderr)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
