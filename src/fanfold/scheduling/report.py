"""What `Job.run` returns."""

from __future__ import annotations

from dataclasses import field
from typing import Generic

from fanfold.results.typed import Value
from fanfold.scheduling.timeline import Timeline, duration
from fanfold.structs import dataclass


@dataclass(frozen=True)
class DeviceReport:
    share: float
    rate: float = 0.0  # records a second while it runs, as last measured
    overhead: float | None = None  # the seconds that a span costs besides its records, if that was measured
    facts: dict[str, bool | int | float | str] = field(default_factory=dict)  # what the device has to add
    trouble: str | None = None  # why it stopped taking part, or never began

    def remark(self) -> str:
        remarks = [name if fact is True else _fact(name, fact) for name, fact in self.facts.items() if fact]
        remarks += [self.trouble.partition(":")[0]] if self.trouble else []
        return f" ({', '.join(remarks)})" if remarks else ""


def _fact(name: str, fact: int | float | str) -> str:
    if isinstance(fact, str):
        return f"{name} {fact}"
    return f"{fact:,} {name.removesuffix('s') if fact == 1 else name}"


@dataclass(frozen=True, repr=False)
class Report:
    records: int  # how many the value covers: as many as a sequential loop would have run
    seconds: float  # from the call to the value, compiling included
    compile_seconds: float  # spent translating and compiling, or finding that done already
    shares: dict[str, float]  # the fraction of the records that each device ran
    stopped: bool  # by `until`, or by a reducer that stops early
    resumed: int = 0  # how many of the records came from a checkpoint
    devices: dict[str, DeviceReport] = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline, compare=False)

    @property
    def rate(self) -> float:
        """Records a second, leaving out compiling and those that were resumed."""
        return (self.records - self.resumed) / max(self.seconds - self.compile_seconds, 1e-9)

    def __repr__(self) -> str:
        shares = [f"{share:.0%} on {device}{self._remark(device)}" for device, share in self.shares.items()]
        return f"<Report: {self._summary(shares)}>"

    def _repr_html_(self) -> str:
        from fanfold.results.sheets import Sheet, paragraph, shown_rows

        if len(self.devices) < 2:
            return paragraph(repr(self)[1:-1])
        rows = [
            [name + each.remark(), f"{each.share:.0%}", f"{each.rate:,.0f}" if each.rate else ""]
            for name, each in self.devices.items()
        ]
        shown = [None if number is None else rows[number] for number in shown_rows(len(rows))]
        sheet = Sheet(
            f"Report: {self._summary([])}", ["device", "share", "records a second"], shown, labels=1
        )
        return sheet.html() + (self.timeline._repr_svg_() if None not in shown else "")

    def _summary(self, shares: list[str]) -> str:
        parts = [
            f"{self.records:,} records in {duration(self.seconds)}",
            f"{duration(self.compile_seconds)} compiling",
            *shares,
        ]
        if self.resumed:
            parts.append(f"{self.resumed:,} resumed")
        if self.stopped:
            parts.append("stopped early")
        return ", ".join(parts)

    def _remark(self, device: str) -> str:
        return self.devices[device].remark() if device in self.devices else ""


@dataclass(frozen=True)
class Result(Generic[Value]):
    value: Value
    report: Report

    def __str__(self) -> str:
        from fanfold.results.showing import value_text

        return f"{value_text(self.value)}\n{self.report}"

    def _repr_html_(self) -> str:
        from fanfold.results.showing import value_html

        return value_html(self.value) + self.report._repr_html_()
