"""What `Job.run` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Report:
    records: int  # how many the value covers: as many as a sequential loop would have run
    seconds: float  # from the call to the value, compiling included
    compile_seconds: float  # spent translating and compiling, or finding that done already
    shares: dict[str, float]  # the fraction of the records that each device ran
    stopped: bool  # by `until`, or by a reducer that stops early
    resumed: int = 0  # how many of the records came from a checkpoint

    @property
    def rate(self) -> float:
        """Records a second, leaving out compiling and those that were resumed."""
        return (self.records - self.resumed) / max(self.seconds - self.compile_seconds, 1e-9)

    def __repr__(self) -> str:
        parts = [
            f"{self.records:,} records in {_duration(self.seconds)}",
            f"{_duration(self.compile_seconds)} compiling",
            *(f"{share:.0%} on {device}" for device, share in self.shares.items()),
        ]
        if self.resumed:
            parts.append(f"{self.resumed:,} resumed")
        if self.stopped:
            parts.append("stopped early")
        return f"<Report: {', '.join(parts)}>"


@dataclass(frozen=True)
class Result:
    value: Any
    report: Report


def _duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"
