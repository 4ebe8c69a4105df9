"""Amaranth's nested statements as a flat list: which bits of which signal get what, and when."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from amaranth.hdl import Module, Signal, Value
from amaranth.hdl._ast import Assign, Concat, Operator, Part, Slice, Switch, SwitchValue

from fanfold.devices.fpga.verilog.expressions import Expressions, literal

ALWAYS = "1'd1"


class Assignment(NamedTuple):
    """While `condition` holds, `width` bits of the signal from `start` are the source's from `offset`."""

    condition: str
    signal: Signal
    start: int
    width: int
    source: Value
    offset: int


def add_unchecked(m: Module, domain: str, statements: Sequence[Assign]) -> None:
    """As `m.d[domain] += statements`, for new signals. That looks for other drivers a bit at a time."""
    if statements:
        m.d[domain] += statements[0]
        m._statements[domain].extend(statements[1:])


def assignments(statements: Iterable[Any], terms: Expressions, when: str = ALWAYS) -> Iterator[Assignment]:
    """In order: a later one overrides an earlier."""
    for statement in statements:
        if not isinstance(statement, Assign | Switch):
            raise NotImplementedError(f"no Verilog for {statement!r}")
        if isinstance(statement, Assign) and type(target := statement.lhs) is Signal and len(target):
            yield Assignment(when, target, 0, len(target), statement.rhs, 0)
        elif isinstance(statement, Assign):
            yield from targets(statement.lhs, statement.rhs, terms, when)
        else:
            conditions = _first_matches(statement.test, [case[0] for case in statement.cases], terms, when)
            for condition, (_, body, _) in zip(conditions, statement.cases, strict=True):
                yield from assignments(body, terms, condition)


def targets(target: Value, source: Value, terms: Expressions, when: str = ALWAYS) -> Iterator[Assignment]:
    def visit(value: Value, start: int, width: int, offset: int, when: str) -> Iterator[Assignment]:
        if start < 0:
            start, width, offset = 0, width + start, offset - start
        width = min(width, terms.shape(value).width - start)
        if width <= 0:
            return
        match value:
            case Signal():
                yield Assignment(when, value, start, width, source, offset)
            case Slice():
                yield from visit(value.value, value.start + start, width, offset, when)
            case Operator(operator="u" | "s"):
                yield from visit(value.operands[0], start, width, offset, when)
            case Concat():
                for part in value.parts:
                    yield from visit(part, start, width, offset, when)
                    start -= terms.shape(part).width
            case Part():
                size = terms.shape(value.offset).width
                for index in range(min(1 << size, -(-terms.shape(value.value).width // value.stride))):
                    here = f"({terms.whole(value.offset)} == {literal(index, max(size, 1))})"
                    low = start + index * value.stride
                    yield from visit(value.value, low, width, offset, _all([when, here], terms))
            case SwitchValue():
                conditions = _first_matches(value.test, [case[0] for case in value.cases], terms, when)
                for condition, (_, choice) in zip(conditions, value.cases, strict=True):
                    yield from visit(choice, start, width, offset, condition)
            case _:
                raise NotImplementedError(f"no Verilog for assigning to {value!r}")

    return visit(target, 0, terms.shape(target).width, 0, when)


def _first_matches(test: Value, cases: Sequence[Any], terms: Expressions, when: str) -> Iterator[str]:
    """For each case, whether it is the first to match."""
    earlier: list[tuple[Any, str]] = []
    for patterns in cases:
        match = terms.matches(test, patterns)
        match = match if match == ALWAYS else terms.wire(match, 1, "when")
        rivals = [f"(!{other})" for theirs, other in earlier if _overlap(patterns, theirs)]
        yield _all([when, *rivals, match], terms)
        earlier.append((patterns, match))


def _overlap(ours: Sequence[str] | None, theirs: Sequence[str] | None) -> bool:
    if ours is None or theirs is None:
        return True
    return any(all(x == y or "-" in (x, y) for x, y in zip(a, b, strict=True)) for a in ours for b in theirs)


def _all(conditions: list[str], terms: Expressions) -> str:
    needed = [condition for condition in conditions if condition != ALWAYS]
    return (
        terms.wire(f"({' && '.join(needed)})" if needed[1:] else needed[0], 1, "when") if needed else ALWAYS
    )
