"""What each device did when, and drawings of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from fanfold.structs import dataclass

Activity = Literal["compiling", "running", "lost"]

_MOST_PERIODS = 4096
_SLICES_KEPT = 256
_TEXT_COLUMNS = 60
_SVG_COLUMNS = 240
_MARKS = {"compiling": ".", "running": "#", "lost": "x"}
_PARTLY_RUNNING = "-"
_COLOURS = {"compiling": "#b0b7c3", "running": "#2a7ab9", "lost": "#d1495b"}


class Period(NamedTuple):
    device: str
    activity: Activity
    began: float
    ended: float
    busy: float  # the fraction of the device that it took


class Log:
    """Periods on the clock of `time.perf_counter`. Any thread may add one."""

    def __init__(self) -> None:
        self.periods: list[Period] = []

    def compact(self) -> None:
        """Keeps a long job's log small. For one thread only."""
        if (count := len(self.periods)) > _MOST_PERIODS:
            periods = self.periods[:count]
            began, ended = min(each.began for each in periods), max(each.ended for each in periods)
            self.periods[:count] = list(_sliced(periods, began, ended, _SLICES_KEPT))


@dataclass(frozen=True, repr=False)
class Timeline:
    """A row for each device. It prints as text, and shows as a picture in a notebook."""

    _devices: tuple[str, ...] = ()
    _periods: tuple[Period, ...] = ()
    _seconds: float = 0.0

    @classmethod
    def of(cls, devices: Iterable[str], periods: Iterable[Period], began: float, seconds: float) -> Timeline:
        shifted = [each._replace(began=each.began - began, ended=each.ended - began) for each in periods]
        return cls(tuple(devices), tuple(shifted), seconds)

    def __repr__(self) -> str:
        width = max(map(len, self._devices), default=0)
        lines = []
        for device, cells in self._rows(_TEXT_COLUMNS).items():
            marks = [" "] * _TEXT_COLUMNS
            for column, cell in cells.items():
                is_partly = cell.activity == "running" and cell.busy < 0.5
                marks[column] = _PARTLY_RUNNING if is_partly else _MARKS[cell.activity]
            lines.append(f"{device:{width}} |{''.join(marks)}|")
        lines.append(f"{'':{width}} 0{duration(self._seconds):>{_TEXT_COLUMNS + 1}}")
        key = [f"{mark} {activity}" for activity, mark in _MARKS.items()]
        lines.append(f"{'':{width}} {'   '.join(key)}   {_PARTLY_RUNNING} under half busy")
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        import html  # which is slow to load

        left, step, pitch = 8 * max(map(len, self._devices), default=0) + 8, 2, 22
        right, bottom = left + step * _SVG_COLUMNS, pitch * len(self._devices) + 14
        shapes = []
        for row, (device, cells) in enumerate(self._rows(_SVG_COLUMNS).items()):
            shapes.append(f'<text y="{row * pitch + 14}">{html.escape(device)}</text>')
            for column, cell in cells.items():
                height = max(round(18 * min(cell.busy, 1)), 1)
                shapes.append(
                    f'<rect x="{left + column * step}" y="{row * pitch + 18 - height}" width="{step}" '
                    f'height="{height}" fill="{_COLOURS[cell.activity]}"/>'
                )
        for place, (activity, colour) in enumerate(_COLOURS.items()):
            shapes.append(f'<text x="{left + place * 90}" y="{bottom}" fill="{colour}">{activity}</text>')
        shapes.append(f'<text x="{right}" y="{bottom}" text-anchor="end">{duration(self._seconds)}</text>')
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom + 6}" fill="#777" '
            f'font-family="monospace" font-size="13" shape-rendering="crispEdges">{"".join(shapes)}</svg>'
        )

    def _rows(self, columns: int) -> dict[str, dict[int, Period]]:
        """For each device and column, what it did most."""
        rows: dict[str, dict[int, Period]] = {device: {} for device in self._devices}
        slices = _sliced(self._periods, 0.0, self._seconds, columns)
        for each in sorted(slices, key=lambda each: each.busy):
            rows[each.device][round(each.began / self._seconds * columns)] = each
        return rows


def _sliced(periods: Iterable[Period], began: float, ended: float, count: int) -> Iterator[Period]:
    """The periods summed over `count` equal slices of the time."""
    width = max(ended - began, 1e-9) / count
    busy: dict[tuple[str, Activity, int], float] = defaultdict(float)
    for period in periods:
        first, last = (period.began - began) / width, (period.ended - began) / width
        for place in range(max(int(first), 0), min(int(last) + 1, count)):
            overlap = min(last, place + 1) - max(first, place)
            busy[period.device, period.activity, place] += period.busy * overlap
    for (device, activity, place), total in busy.items():
        if total > 0:
            yield Period(device, activity, began + place * width, began + (place + 1) * width, total)


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"
