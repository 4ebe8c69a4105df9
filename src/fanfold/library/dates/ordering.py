"""Comparisons, shared by all the stand-ins for dates and times."""

from __future__ import annotations

from typing import Any, ClassVar

from fanfold.compiler.intrinsics import StandIn
from fanfold.errors import CompileError
from fanfold.structs import dataclass


@dataclass(frozen=True, eq=False)
class Counted(StandIn):
    """Values of one class compare as their `ticks` do. As in Python, those of two are never equal."""

    described: ClassVar[str]
    ticks: Any

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, str):  # Python says False, which is never what was meant
            self.comparable(other)
        return isinstance(other, Counted) and type(other) is type(self) and bool(self.ticks == other.ticks)

    def __lt__(self, other: Any) -> bool:
        return bool(self.ticks < self.comparable(other))

    def __le__(self, other: Any) -> bool:
        return bool(self.ticks <= self.comparable(other))

    def __gt__(self, other: Any) -> bool:
        return bool(self.ticks > self.comparable(other))

    def __ge__(self, other: Any) -> bool:
        return bool(self.ticks >= self.comparable(other))

    __hash__ = StandIn.__hash__

    def comparable(self, other: Any) -> Any:
        """The other's ticks."""
        if not isinstance(other, Counted):
            raise CompileError(
                f"cannot compare or combine {self.described} with a value of type {type(other).__name__}. "
                "Use the datetime module's classes, as in date(1998, 9, 2)."
            )
        if type(other) is not type(self):
            raise CompileError(
                f"cannot compare or combine {self.described} with {other.described}. Python refuses it too."
            )
        return other.ticks
