"""The progress bar of a long job."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0


class Progress:
    """`wanted` forces the bar on or off. If None, it appears after a second, where someone can see it."""

    __slots__ = ("_bar", "_began", "_due", "_resumed", "_total", "_unit", "_wanted")

    def __init__(self, wanted: bool | None, total: int | None, unit: str = " records") -> None:
        self._wanted = wanted
        self._total = total
        self._unit = unit
        self._began = 0.0
        self._resumed = 0
        self._due: float | None = None
        self._bar: Any = None

    def start(self, resumed: int = 0) -> None:
        """Start the clock. Time spent compiling would spoil the rate."""
        self._began = time.perf_counter()
        self._resumed = resumed
        if self._wanted is None:
            self._due = self._began + _QUIET_SECONDS
        elif self._wanted:
            self._due = self._began

    def update(self, records: int) -> None:
        if self._total is not None:
            records = min(records, self._total)
        if self._bar is not None:
            self._bar.update(records - self._bar.n)
        elif self._due is not None and time.perf_counter() >= self._due:
            self._due = None
            if self._wanted or _is_watched():
                self._open(records)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self, records: int) -> None:
        from tqdm import tqdm

        # The text bar works in notebooks too, with no widgets. Its delay holds back the first drawing
        # until the clock has been set back to the job's start.
        waited = time.perf_counter() - self._began
        self._bar = tqdm(
            total=self._total,
            initial=self._resumed,
            unit=self._unit,
            unit_scale=True,
            miniters=0,
            smoothing=0,
            delay=1e-9,
            leave=bool(self._wanted),
        )
        self._bar.delay = 0
        self._bar.start_t -= waited
        self._bar.last_print_t -= waited
        self._bar.n = records
        self._bar.refresh()


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
