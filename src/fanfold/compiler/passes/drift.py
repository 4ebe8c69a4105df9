"""How far one step of a loop can move a carried integer, and so how far all of its steps can."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.passes.intervals import FULL, Interval, join
from fanfold.compiler.types import Type


class Drift(NamedTuple):
    """A value is some carried value plus one in `change`, or else it is in `reset`.

    Unless `exact`, that is true only up to wrapping.
    """

    change: Interval
    reset: Interval | None = None
    exact: bool = True

    def plus(self, change: Interval, exact: bool) -> Drift:
        reset = self.reset and _add(self.reset, change)
        return Drift(_add(self.change, change), reset, self.exact and exact)

    def either(self, other: Drift | Interval | None) -> Drift:
        if isinstance(other, Drift):
            return Drift(
                self.change.join(other.change), join(self.reset, other.reset), self.exact and other.exact
            )
        return Drift(self.change, join(self.reset, other), self.exact)

    def then(self, step: Drift, times: int) -> Drift:
        """After up to so many steps."""
        change = Interval(min(step.change.low, 0) * times, max(step.change.high, 0) * times)
        return self.either(step.reset).plus(change, step.exact)

    def bound(self, start: Interval | None, type: Type) -> Interval:
        """Where the value is if the carried value was in `start`."""
        reach = join(start and _add(start, self.change), self.reset)
        return FULL[type].meet(reach) if reach and (self.exact or reach.within(type)) else FULL[type]


UNMOVED = Drift(Interval(0, 0))

# A value's drift from each carried value that it may come from.
Drifts: TypeAlias = dict[ir.Value, Drift]


def _add(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def either(a: Drifts, a_interval: Interval | None, b: Drifts, b_interval: Interval | None) -> Drifts:
    """The drifts of a value that is one of two."""
    merged = {base: drift.either(a_interval) for base, drift in b.items()}
    return merged | {base: drift.either(b.get(base, b_interval)) for base, drift in a.items()}


def after_op(opcode: str, drifts: list[Drifts], operands: tuple[Interval, ...], exact: bool) -> Drifts:
    a, b = operands[-2:] if len(operands) > 1 else operands * 2
    match opcode:
        case "add":
            swapped = {base: drift.plus(a, exact) for base, drift in drifts[1].items()}
            return swapped | {base: drift.plus(b, exact) for base, drift in drifts[0].items()}
        case "sub":
            return {base: drift.plus(Interval(-b.high, -b.low), exact) for base, drift in drifts[0].items()}
        case "floordiv" | "shr" if exact and a.low >= 0 and b.low >= 0:
            return {base: drift.plus(Interval(-a.high, 0), exact) for base, drift in drifts[0].items()}
        case "min" | "max" | "select":
            return either(drifts[-2], a, drifts[-1], b)
    return {}
