"""Keeps a record that loops for ever from hiding a lower one, in its gang, that ends the job.

A sequential loop would never have started the endless record. So while a gang is held up, the records
below its lowest looping lane are tried apart, on an accumulator that is thrown away.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from fanfold.devices.cpu.frame import Status
from fanfold.devices.protocol import Accumulator, Partial, Span
from fanfold.partials.formats import Rows

Report = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)
# This always answers DONE. It runs no Python code, in which ctypes would swallow a Ctrl-C.
_unheeding = Report((0).__mul__)
UNHEEDED = ctypes.c_int64.from_buffer(_unheeding).value
# Most slow loops do end, so each trial waits this many times as long as the last.
_BACKOFF = 4


class Watcher:
    """For one span. When it abandons the span, there is an `error` or the records before `cleared` stop."""

    def __init__(self, span: Span, width: int, stops: bool, open: Callable[[], Accumulator[Partial]]) -> None:
        self.error: BaseException | None = None
        self.cleared = span.start
        self._span, self._width, self._stops, self._open = span, width, stops, open
        self._reports, self._next_trial = 0, 1

    def report(self, looping: int) -> int:
        """Called from native code, which no exception can pass through."""
        try:
            self._reports += 1
            if self._reports < self._next_trial or looping <= self.cleared:
                return Status.DONE
            self._next_trial = _BACKOFF * self._reports
            return Status.ABANDONED if self._stop_before(looping) else Status.DONE
        except BaseException as error:
            self.error = error
            return Status.ABANDONED

    def _stop_before(self, end: int) -> bool:
        # Earlier gangs did not fail, but may have stopped some of the accumulators.
        start = self._span.start if self._stops else max(self.cleared, end - self._width)
        trial = self._open()
        trial.feed(Span(start, end, self._span.arguments))
        self.cleared = end
        return self._stops and all(isinstance(part, Rows) and part.filled[0] for part in trial.drain())
