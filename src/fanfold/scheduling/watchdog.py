"""Cancels native code that has kept the calling thread too long, which nothing else could interrupt.

Telling a thread of each call would cost more than the call. So while calls keep coming, one looks in.
"""

from __future__ import annotations

import os
import queue
import sys
import threading
import time

from fanfold.devices.protocol import CancelFlag

_ROUND_SECONDS = 0.01
_IDLE_ROUNDS = 20


class _Watchdog:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._deadlines: dict[int, tuple[CancelFlag, float]] = {}
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_started = self._is_awake = False
        self._idle_rounds = 0

    def watch(self, flag: CancelFlag, deadline: float) -> bool:
        """Set the flag soon after this `time.perf_counter()`. False if no thread can be had for that."""
        flag.value = 0
        self._deadlines[id(flag)] = flag, deadline
        self._idle_rounds = 0
        return self._is_awake or self._wake()

    def release(self, flag: CancelFlag) -> None:
        """The flag may yet be set once more."""
        self._deadlines.pop(id(flag), None)

    def _wake(self) -> bool:
        if sys.is_finalizing():
            return False
        if not self._is_started:
            try:
                threading.Thread(target=self._serve, name="fanfold watchdog", daemon=True).start()
            except RuntimeError:
                return False
            self._is_started = True
        self._calls.put(None)
        return True

    def _serve(self) -> None:
        while True:
            self._calls.get()
            self._is_awake = True
            while self._deadlines or self._idle_rounds < _IDLE_ROUNDS:
                self._idle_rounds += 1
                time.sleep(_ROUND_SECONDS)
                for flag, deadline in self._deadlines.copy().values():
                    if time.perf_counter() > deadline:
                        flag.value = 1
            self._is_awake = False
            if self._deadlines:  # a call came just then, and took this thread to be awake
                self._calls.put(None)


watchdog = _Watchdog()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.forget)  # threads do not survive a fork
