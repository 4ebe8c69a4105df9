"""Writes blocks of IR as C, for one thread. A record that cannot go on jumps to its `Exits`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from fanfold.compiler import ir, survey
from fanfold.compiler.types import Type
from fanfold.devices.gpu.codegen import status
from fanfold.devices.gpu.codegen.code import Code, c_type, identifier, literal
from fanfold.devices.gpu.codegen.memory import Memory
from fanfold.devices.gpu.codegen.operations import expression, to_bits
from fanfold.devices.gpu.codegen.uniforms import DIVIDEND_BITS, Uniforms

# A thread asks whether to go on once in about this many statements: some milliseconds on a GPU.
FUEL = 1 << 20
_BRIEF_WORK = 1 << 14  # a loop that cannot run more statements than this is not counted step by step
_STRIP_STEPS = 1 << 10


@dataclass
class Exits:
    position: str
    check: str
    operands: str
    may_stall: bool
    failed: str = ""  # a label, reached with `check` and `operands` set
    left: str = ""  # a label, reached when the status already says why
    used: set[str] = field(default_factory=set)

    def goto(self, label: str) -> str:
        self.used.add(label)
        return f"goto {label};"


def is_polled(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Loop | ir.Spread) and survey.work([statement]) > _BRIEF_WORK


class Statements:
    """`delegate` writes each Emit, Intern and Spread."""

    def __init__(
        self,
        code: Code,
        memory: Memory,
        uniforms: Uniforms,
        reports: status.Reports,
        delegate: Callable[[ir.Emit | ir.Intern | ir.Spread], None],
    ) -> None:
        self.code, self.memory = code, memory
        self.names: dict[ir.Value, str] = {}
        self.fetched: dict[ir.Value, str] = {}
        self._uniforms, self._reports, self._delegate = uniforms, reports, delegate
        self._numbers = {check: number for number, check in enumerate(reports.checks)}
        self._exits: list[Exits] = []

    def name(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return literal(value.number, value.type)
        return literal(0, value.type) if isinstance(value, ir.Undefined) else self.names[value]

    def define(self, value: ir.Value, text: str) -> None:
        self.names[value] = self.code.let(c_type(value.type), value.name, text)

    def variables(self, values: Iterable[ir.Value]) -> list[str]:
        return [self.code.variable(c_type(value.type), value.name, "0") for value in values]

    def assign(self, variables: Sequence[str], values: Sequence[ir.Value]) -> None:
        """All at once."""
        pending = [
            (variable, value, self.name(value))
            for variable, value in zip(variables, values, strict=True)
            if not isinstance(value, ir.Undefined) and self.name(value) != variable
        ]
        sources = [
            self.code.let(c_type(value.type), "old", name) if name in variables else name
            for _, value, name in pending
        ]
        for (variable, _, _), source in zip(pending, sources, strict=True):
            self.code.line(f"{variable} = {source};")

    # Leaving early

    def new_exits(self, block: ir.Block, position: str, *, may_stall: bool) -> Exits:
        code = self.code
        exits = Exits(position, code.name("check"), code.name("operands"), may_stall)
        if any(isinstance(each, ir.Check) for each in ir.walk(block)):
            code.line(f"i32 {exits.check} = 0;")
            if self._reports.operands:
                code.line(f"u64 {exits.operands}[{self._reports.operands}] = {{0}};")
        return exits

    @contextlib.contextmanager
    def leaving_by(self, exits: Exits, on_failure: Callable[[], None], on_leaving: str) -> Iterator[None]:
        """Puts code in a scope, as C++ lets no jump pass a declaration, with the exits after it."""
        code = self.code
        exits.failed, exits.left, done = map(code.name, ("failed", "left", "done"))
        self._exits.append(exits)
        with code.block():
            yield
            if not exits.used.isdisjoint((exits.failed, exits.left)):
                code.line(exits.goto(done))
        self._exits.pop()
        if exits.failed in exits.used:
            with code.block(f"{exits.failed}:"):
                on_failure()
        if exits.left in exits.used:
            code.line(f"{exits.left}:;")
        if done in exits.used:
            code.line(f"{on_leaving}\n{done}:;")

    def report(self, exits: Exits) -> None:
        code, reports = self.code, self._reports
        code.define(status.BLAME)
        with code.block(f"if (blame(status, {exits.position} - start, worker))"):
            code.line(f"GLOBAL u64 *const report = reports + (u64)worker * {reports.words};")
            code.line(f"report[0] = {exits.check};")
            for place in range(reports.operands):
                code.line(f"report[{1 + place}] = {exits.operands}[{place}];")
            for text in range(reports.texts):
                code.define(status.COPY_TEXT)
                view = ", ".join(f"{exits.operands}[{2 * text + part}]" for part in (0, 1))
                code.line(f"copy_text(report + {reports.text_word(text)}, {view});")

    def burn(self, statements: str) -> None:
        """Counts work, and now and then asks whether the record is still wanted."""
        code, exits = self.code, self._exits[-1]
        code.define(status.KEEP_GOING)
        with code.block(f"if ((fuel -= {statements}) < 0)"):
            code.line(f"fuel = {FUEL};")
            if exits.may_stall:
                code.define(status.GIVE_UP)
                code.line(f"if (++polls > patience) give_up(status, STALLED, {exits.position} - start);")
            leave = "polls > patience || " * exits.may_stall
            code.line(
                f"if ({leave}!keep_going(status, cancel, {exits.position} - start)) {exits.goto(exits.left)}"
            )

    def _guard(self, access: ir.Load | ir.Store) -> None:
        if self.memory.may_outgrow(access.buffer):
            exits, index = self._exits[-1], self.name(access.index)
            self.code.define(status.GIVE_UP)
            self.code.define(status.OUTGROW)
            beyond = ">" if isinstance(access.buffer, ir.AddressOf) else ">="
            outgrow = f"outgrow(status, {exits.position} - start, {index});"
            self.code.line(f"if ({index} {beyond} text_room) {{ {outgrow} {exits.goto(exits.left)} }}")

    # Statements

    def write(self, statements: Iterable[ir.Statement]) -> None:
        for statement in statements:
            match statement:
                case ir.Op() if statement in self._uniforms.divisions:
                    self._divide(statement)
                case ir.Op():
                    operands = [self.name(each) for each in statement.operands]
                    self.define(statement.result, expression(self.code, statement, operands))
                case ir.Load(result=result):
                    self._guard(statement)
                    fetched = self.fetched.get(result)
                    self.define(
                        result, fetched or self.memory.load(statement.buffer, self.name(statement.index))
                    )
                case ir.Store():
                    self._guard(statement)
                    element = self.memory.element(statement.buffer, self.name(statement.index))
                    self.code.line(f"{element} = {self.name(statement.value)};")
                case ir.Check():
                    self._check(statement)
                case ir.If():
                    self._branch(statement)
                case ir.Loop():
                    self._loop(statement)
                case ir.Call():
                    raise AssertionError("a GPU's kernel has its subroutines inlined")
                case _:
                    self._delegate(statement)

    def _divide(self, op: ir.Op) -> None:
        dividend, divisor = map(self.name, op.operands)
        reciprocal = self._uniforms.reciprocals[op.operands[1]]
        scaled = f"(u64){dividend} << {64 - DIVIDEND_BITS}"
        quotient = (
            f"(mul_high_u64({scaled}, {self.name(reciprocal.multiplier)}) >> {self.name(reciprocal.shift)})"
        )
        quick = quotient if op.opcode == "floordiv" else f"{dividend} - {quotient} * {divisor}"
        if op.result.type.is_signed:
            quick = f"{divisor} < 0 ? {expression(self.code, op, (dividend, divisor))} : (i64)({quick})"
        self.define(op.result, quick)

    def _check(self, check: ir.Check) -> None:
        exits = self._exits[-1]
        notes = [f"{exits.check} = {self._numbers[check]};"] + [
            f"{exits.operands}[{place}] = {to_bits(self.name(operand), operand.type)};"
            for operand, place in zip(check.operands, self._reports.places(check), strict=True)
        ]
        where = f", line {check.location.line:d}" if check.location else ""
        remark = f"// {identifier(check.failure.exception.__name__)}{where}"
        self.code.line(
            f"if (!{self.name(check.condition)}) {{ {' '.join(notes)} {exits.goto(exits.failed)} }}  {remark}"
        )

    def _branch(self, branch: ir.If) -> None:
        results, condition = self.variables(branch.results), self.name(branch.condition)
        headings = f"if (RARELY({condition}))" if branch.rare else f"if ({condition})", "else"
        for heading, arm in zip(headings, (branch.then, branch.otherwise), strict=True):
            if arm.statements or arm.outputs or heading != "else":
                with self.code.block(heading):
                    self.write(arm.statements)
                    self.assign(results, arm.outputs)
        self.names.update(zip(branch.results, results, strict=True))

    def _loop(self, loop: ir.Loop) -> None:
        code = self.code
        carried = [
            code.variable(c_type(value.type), value.name, self.name(initial))
            for value, initial in zip(loop.carried, loop.initial, strict=True)
        ]
        self.names.update(zip(loop.carried + loop.results, carried * 2, strict=True))
        again, *outputs = loop.body.outputs
        may_break = not (isinstance(again, ir.Constant) and again.number)
        with self.counting(loop, may_break=may_break):
            self.write(loop.body.statements)
            condition = self.name(again)
            if condition in carried:
                condition = code.let("bool", "again", condition)
            self.assign(carried, outputs)
            if may_break:
                code.line(f"if (!{condition}) break;")

    @contextlib.contextmanager
    def counting(self, loop: ir.Loop | ir.Spread, *, may_break: bool) -> Iterator[None]:
        """The C loop, with its index."""
        code, type = self.code, loop.index.type
        self.names[loop.index] = index = code.name(loop.index.name or "i")
        count = loop.count and self.name(loop.count)
        cost = step_cost(loop.body)
        if count and is_polled(loop) and not may_break and not any(map(is_polled, ir.walk(loop.body))):
            # In strips, so that the inner loop has nothing but its work and can be unrolled.
            with code.block(f"for ({type} {index} = 0; {index} < {count};)"):
                most = max(min(_STRIP_STEPS, FUEL // cost), 1)
                steps = code.let("i32", "steps", f"{count} - {index} < {most} ? {count} - {index} : {most}")
                self.burn(f"{steps} * {cost}")
                step = code.name("step")
                with code.block(f"for (i32 {step} = 0; {step} < {steps}; {step}++, {index}++)"):
                    yield
            return
        if type.bits > 32 and isinstance(loop.count, ir.Constant) and 0 <= loop.count.number < 1 << 31:
            # Compilers do not narrow a counter themselves.
            self.names[loop.index], type, count = f"((i64){index})", Type.I32, str(loop.count.number)
        advance = f"{index} < {count}; {index}++" if count else f"; {index} = (u{type.bits}){index} + 1"
        with code.block(f"for ({type} {index} = 0; {advance})"):
            if is_polled(loop):
                self.burn(str(cost))
            yield


def step_cost(body: ir.Block) -> int:
    """The statements that a step may run, apart from those in loops that count their own."""
    cost = 1
    for statement in body.statements:
        if isinstance(statement, ir.If):
            cost += max(step_cost(statement.then), step_cost(statement.otherwise))
        elif not is_polled(statement):
            cost += survey.work([statement])
    return min(cost, FUEL)
