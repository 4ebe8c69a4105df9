"""Windows by event time. Window k covers times from k * slide up to k * slide + length."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.bolts.windows.arrivals import Released
from fanfold.stream.bolts.windows.rows import Closed, Rows, joined

Time = int | float

_EARLIEST = -(1 << 62)
_MOST_GRACE = Fraction((1 << 63) - 1)  # no two times are further apart


class ByTime:
    """A lane's watermark is the latest time in it, less the grace. A tuple misses the windows that end by the
    watermark before it in its own lane, so which ones it misses does not depend on how lanes interleave.
    """

    def __init__(self, length: Fraction, slide: Fraction, grace: Fraction) -> None:
        self._length, self._slide, self._grace = length, slide, _number(min(grace, _MOST_GRACE))
        self._closed: Time = _EARLIEST  # windows that end by now have been emitted
        self._watermarks: dict[str, Time] = {}
        self._held: list[Rows] = []
        self._earliest: Time = math.inf

    def facts(self) -> dict[str, Any]:
        return {"closed": self._closed, "watermarks": self._watermarks}

    def restore(self, facts: dict[str, Any], parts: list[Rows]) -> None:
        self._closed, self._watermarks = facts["closed"], facts["watermarks"]
        if parts:
            self._keep_open(joined(parts))

    def held(self) -> list[Rows]:
        return self._held

    @property
    def size(self) -> int:
        return sum([rows.size for rows in self._held])

    def admit(self, lane: str, released: Released) -> tuple[Rows, NDArray[np.intp]]:
        """The rows that it keeps, and the places of the tuples that have missed all their windows."""
        values, keys, times = released.columns
        assert times is not None
        passed = np.maximum(times, _EARLIEST + self._grace) - self._grace  # which cannot wrap round
        watermarks = np.maximum.accumulate(np.append(self._watermarks.get(lane, _EARLIEST), passed))
        self._watermarks[lane] = watermarks[-1].item()
        cutoffs = np.maximum(watermarks[:-1], self._closed)
        lanes = np.full(len(times), zlib.crc32(lane.encode(errors="surrogatepass")), np.int64)
        rows = Rows(values, keys, times, cutoffs, released.offsets, lanes)
        behind = np.flatnonzero(times < cutoffs)
        late = behind[[self._is_late(times[place].item(), cutoffs[place].item()) for place in behind]]
        if len(late):
            rows = rows.select(np.setdiff1d(np.arange(rows.size), late))
        if rows.size:
            self._held.append(rows)
            self._earliest = min(self._earliest, rows.times.min().item())
        return rows, late

    def close(self, waited_for: set[str] | None) -> Iterator[Closed]:
        """The windows that these lanes have all passed; or with None, every window."""
        if waited_for is None:
            watermark: Time = math.inf
        elif waited_for:
            watermark = min(self._watermarks.get(lane, _EARLIEST) for lane in waited_for)
        else:
            watermark = max(self._watermarks.values(), default=_EARLIEST)
        if (
            not self._held
            or self._end(self._first_ending_after(max(self._earliest, self._closed))) > watermark
        ):
            return
        rows = joined(self._held)
        rows = rows.select(np.lexsort((rows.lanes, rows.offsets, rows.times)))
        first = 0
        while first < rows.size:
            window = self._first_ending_after(max(rows.times[first].item(), self._closed))
            start, end = self._start(window), self._end(window)
            if end > watermark:
                break
            first, last = np.searchsorted(rows.times, start).item(), np.searchsorted(rows.times, end).item()
            if len(members := first + np.flatnonzero(rows.cutoffs[first:last] < end)):
                yield Closed(start, end, rows.select(members))
            self._closed = end
            first = np.searchsorted(rows.times, self._start(window + 1)).item()
        self._keep_open(rows)

    def _keep_open(self, rows: Rows) -> None:
        rows = rows.select(np.flatnonzero(rows.times >= self._start(self._first_ending_after(self._closed))))
        self._held = [rows] if rows.size else []
        self._earliest = rows.times.min().item() if rows.size else math.inf

    def _is_late(self, time: Time, cutoff: Time) -> bool:
        """One that falls in a gap between windows is not."""
        has_window = self._start(self._first_ending_after(time)) <= time
        return has_window and self._start(self._first_ending_after(cutoff)) > time

    def _first_ending_after(self, time: Time) -> int:
        window = math.floor((Fraction(time) - self._length) / self._slide) + 1
        return window + (self._end(window) <= time)  # its end may have been rounded down to this time

    def _start(self, window: int) -> Time:
        return _number(window * self._slide)

    def _end(self, window: int) -> Time:
        return _number(window * self._slide + self._length)


def _number(exact: Fraction) -> Time:
    """Each bound is rounded once, so windows of 0.1 s meet without a gap or an overlap."""
    return exact.numerator if exact.denominator == 1 else float(exact)
