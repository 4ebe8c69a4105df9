"""Everything that one attempt at translating a job keeps track of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any, NoReturn, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, Builder
from fanfold.compiler.emission import Path
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.reads import Reads
from fanfold.compiler.frontend.symbols import (
    Address,
    Caught,
    Dict,
    Function,
    Known,
    Poison,
    Scalar,
    Symbol,
    Text,
    Tuple,
    number_of,
)
from fanfold.compiler.operations import evaluate, fit
from fanfold.compiler.types import Layout, Number, Type
from fanfold.structs import dataclass

# Variables of every frame under (frame, name), and the contents of mutable things under their Address.
State: TypeAlias = dict[Hashable, Symbol]
# Python callables, each with the kernel-language function that stands in for it.
Overloads: TypeAlias = Mapping[Any, Callable[..., Any]]

_FIXED_SIZES = "Sizes may depend on constants, params and the shapes of arrays: use the largest one."


class Unreachable(Exception):
    """The code being traced always raises."""


class Restart(Exception):
    """Something has been learnt that changes what was traced already."""


# Given an exception, makes a copy of the state ready for its handler, and says where that is.
Catcher: TypeAlias = Callable[[State, Caught], Hashable]


@dataclass(frozen=True)
class Diversion:
    """A way out of straight-line code: if `when`, control leaves the block after `place` statements."""

    when: ir.Value
    target: Hashable
    state: State
    place: int
    born: int


@dataclass(eq=False)
class Frame:
    """One inlined call."""

    function: Function
    caller: Frame | None
    is_library: bool
    is_shown: bool  # errors name its lines, rather than the call that led to it
    catcher: Catcher | None  # for what its own handlers do not catch


@dataclass(eq=False)
class Scope:
    """Where emitted values go: the job's accumulators, or a nested map-reduce's."""

    layouts: dict[Hashable, Layout]  # learnt by earlier attempts, and only ever widened
    born: int = 0  # what has a lower serial belongs to the enclosing record, and may not change
    accumulators: dict[Path, ir.Accumulator] = field(default_factory=dict)
    scratch: Address | None = None
    summaries: dict[Path, Any] = field(default_factory=dict)  # the arguments of `emission.summarise`


@dataclass(eq=False)
class Trace:
    reads: Reads
    overloads: Overloads
    scope: Scope
    caller: Callable[[Trace, Symbol, Sequence[Symbol], Mapping[str, Symbol]], Symbol]
    builder: Builder = field(default_factory=Builder)
    state: State = field(default_factory=dict)
    frame: Frame | None = None
    catcher: Catcher | None = None
    diversions: list[Diversion] = field(default_factory=list)  # until `control.attempt` makes them Ifs
    serial: int = 0
    instructions: int = 0
    nesting: int = 0
    # For each loop that was not unrolled, the state at its header and the values there that it carried.
    headers: dict[Hashable, tuple[State, set[ir.Value]]] = field(default_factory=dict)
    rare: set[ir.Value] = field(default_factory=set)
    locals: dict[tuple[Hashable, Type, Scope], ir.Local] = field(default_factory=dict)
    constant_texts: dict[bytes, Any] = field(default_factory=dict)
    whole_arrays: dict[object, tuple[Symbol, int]] = field(
        default_factory=dict
    )  # by buffer, with their reads
    constants: dict[int, tuple[object, Symbol]] = field(default_factory=dict)

    def call(self, callee: Symbol, /, *arguments: Symbol, **keywords: Symbol) -> Symbol:
        return self.caller(self, callee, arguments, keywords)

    def call_overload(self, original: object, *arguments: Symbol) -> Symbol:
        return self.call(Known(self.overloads[original]), *arguments)

    def op(self, opcode: str, *operands: ir.Value, type: Type | None = None) -> ir.Value:
        return self.builder.op(opcode, *operands, type=type)

    def new_address(self) -> Address:
        self.serial += 1
        return Address(self.serial - 1)

    def allocate(self, contents: Symbol) -> Address:
        address = self.new_address()
        self.state[address] = contents
        return address

    def contents(self, address: Address) -> Symbol:
        return usable(self.state[address])

    def require(self, condition: ir.Value, exception: type[BaseException], message: str | Text) -> None:
        text = Text((message,)) if isinstance(message, str) else message
        self.check(ir.Check(condition, ir.Failure(exception, text.parts), text.values, self.builder.location))

    def check(self, check: ir.Check) -> None:
        """Unless the condition holds, go to the nearest handler or end the record."""
        holds = number_of(check.condition)
        if holds:
            return
        if self.catcher is None:
            self.builder.append(check)
        else:
            site, state = ir.Check(FALSE, check.failure, (), check.location), dict(self.state)
            caught = Caught(Dict((site,), (Tuple(tuple(map(Scalar, check.operands))),)))
            self.divert(self.op("not", check.condition), self.catcher(state, caught), state)
        if holds is not None:
            raise Unreachable

    def divert(self, when: ir.Value, target: Hashable, state: State) -> None:
        self.diversions.append(Diversion(when, target, state, len(self.builder.statements), self.serial))

    @contextmanager
    def catching(self, catcher: Catcher | None) -> Iterator[None]:
        outer, self.catcher = self.catcher, catcher
        try:
            yield
        finally:
            self.catcher = outer

    def fail(self, exception: type[BaseException], message: str | Text) -> NoReturn:
        self.require(FALSE, exception, message)
        raise AssertionError

    @contextmanager
    def aside(self, state: State | None = None) -> Iterator[list[ir.Statement]]:
        """Trace into a new block, on a copy of the state unless one is given."""
        outer = self.state
        self.state = dict(outer) if state is None else state
        try:
            with self.builder.into([]) as statements:
                yield statements
        except Unreachable:  # its check is lost with the block, so the record would end silently
            raise always_failing() from None
        finally:
            self.state = outer

    def pin(self, value: ir.Value) -> Number | None:
        """The value's number, if only arguments decide it. They then join the kernel's identity."""
        needed: dict[ir.Value, None] = {}  # operands before their users
        pending = [value]
        while pending:
            latest = pending[-1]
            definition = self.builder.definitions.get(latest)
            if not (definition or isinstance(latest, ir.Constant) or latest in self.reads.arguments):
                return None
            missing = [each for each in definition.operands if each not in needed] if definition else []
            if missing:
                pending += missing
            else:
                needed[pending.pop()] = None
        numbers: dict[ir.Value, Number] = {}
        for each in needed:
            if isinstance(each, ir.Constant):
                numbers[each] = each.number
            elif op := self.builder.definitions.get(each):
                operands = [numbers[operand] for operand in op.operands]
                numbers[each] = evaluate(op.opcode, op.operands[-1].type, each.type, operands)
            else:
                numbers[each] = fit(self.reads.pin(self.reads.arguments[each]), each.type)
        return numbers[value]

    def pinned_size(self, value: ir.Value, what: str, advice: str = _FIXED_SIZES) -> int:
        size = self.pin(value)
        if size is None:
            raise Refusal(f"{what} that is not known until the record runs", advice)
        return int(size)


def usable(symbol: Symbol) -> Symbol:
    if isinstance(symbol, Poison):
        raise Refusal(symbol.what, symbol.advice)
    return symbol


def always_failing() -> Refusal:
    return Refusal(
        "an operation that always fails",
        "Check its constants. An int must fit the type of the NumPy integers that it meets or joins.",
    )


def size_of(statements: Sequence[ir.Statement]) -> int:
    return sum(1 for _ in ir.walk(ir.Block(tuple(statements))))
