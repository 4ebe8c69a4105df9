"""A map-reduce inside a record: run by the record's own thread or, if records are few, by its whole group.

In a team, every thread runs the record, and they share out the indexes of its outermost Spreads. Barriers
stand only between the record's statements, where all threads arrive whether or not they are still working.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from fanfold.compiler import ir, survey
from fanfold.compiler.interpreter import all_stop
from fanfold.devices.gpu.codegen.sinks import Hardware, Sink, Site
from fanfold.devices.gpu.codegen.statements import Exits, Statements, step_cost

# Makes a sink that one thread runs from `begin` to `finish`, and that leaves its total in a private array.
InnerSinks: TypeAlias = Callable[[ir.Sum | ir.Least, str, Hardware], Sink]

_ROUND = "256 * THREADS"  # indexes, between the times that a team sees whether to go on
_NEVER = "(i64)0x7fffffffffffffff"


def team_spreads(kernel: ir.Kernel) -> list[ir.Spread]:
    """None, if an endless index could keep a team from the lower one that ends its Spread."""
    spreads = [each for each in kernel.body.statements if isinstance(each, ir.Spread)]
    inside = [each for spread in spreads for each in ir.walk(spread.body)]
    endless = any(isinstance(each, ir.Loop) and each.count is None for each in inside)
    ends_early = any(isinstance(each, ir.Check) for each in inside) or any(
        all_stop(each.accumulators) for each in spreads
    )
    return [] if endless and ends_early else spreads


def shared_words(spreads: Sequence[ir.Spread]) -> int:
    """That a team needs: for the end, the lowest failure, each accumulator's stop, and one total."""
    return max(
        (2 + len(each.accumulators) + total.size for each in spreads for total in each.totals), default=2
    )


class Spreads:
    def __init__(self, site: Site, statements: Statements, inner_sinks: InnerSinks) -> None:
        self._site, self._statements, self._inner_sinks = site, statements, inner_sinks
        self._code = site.code
        self.sinks: dict[ir.Accumulator, Sink] = {}
        self._on_emit: dict[ir.Accumulator, str] = {}

    def emit(self, accumulator: ir.Accumulator, values: Sequence[str]) -> None:
        with self._code.block():
            self.sinks[accumulator].emit(self._site, accumulator, None, values)
        if accumulator in self._on_emit:
            self._code.line(self._on_emit[accumulator])

    def alone(self, spread: ir.Spread) -> None:
        code, statements, stops = self._code, self._statements, all_stop(spread.accumulators)
        with code.block():
            self._begin(spread)
            stopped = [code.variable("bool", "stopped", "false") for _ in spread.accumulators if stops]
            self._on_emit.update(
                zip(spread.accumulators, (f"{each} = true;" for each in stopped), strict=False)
            )
            with statements.counting(spread, may_break=stops):
                statements.write(spread.body.statements)
                if stops:
                    code.line(f"if ({' && '.join(stopped)}) break;")
            self._finish(spread)

    def _begin(self, spread: ir.Spread) -> None:
        for accumulator, total in zip(spread.accumulators, spread.totals, strict=True):
            name = self._statements.memory.name(total)
            self.sinks[accumulator] = self._inner_sinks(accumulator, name, self._site.hardware)
            self.sinks[accumulator].begin(self._site)

    def _finish(self, spread: ir.Spread) -> None:
        for accumulator in spread.accumulators:
            self.sinks[accumulator].finish(self._site)

    def record_in_team(self, body: ir.Block, exits: Exits, end_record: Callable[[], None]) -> None:
        """`working` says whether this thread is to run the record, and is cleared if it cannot."""
        code, statements = self._code, self._statements
        for stretch, spread, rest in _stretches(body.statements):
            needed = set(survey.reads(rest))
            kept = [value for each in stretch for value in ir.results_of(each) if value in needed]
            variables = statements.variables(kept)
            with (
                code.block("if (working)"),
                statements.leaving_by(exits, lambda: statements.report(exits), "working = false;"),
            ):
                statements.write(stretch)
                statements.assign(variables, kept)
                if spread is None:
                    end_record()
            statements.names.update(zip(kept, variables, strict=True))
            if spread is not None:
                with code.block():
                    self._share_out(spread, exits)
                    for accumulator, total in zip(spread.accumulators, spread.totals, strict=True):
                        self._merge(accumulator, total, 2 + len(spread.accumulators))

    def _share_out(self, spread: ir.Spread, exits: Exits) -> None:
        """team[0] is where the Spread ends, or -1 once the record is given up; team[1] its lowest failure."""
        code, statements = self._code, self._statements
        stops = range(2, 2 + len(spread.accumulators) * all_stop(spread.accumulators))
        statements.names[spread.index] = index = code.name(spread.index.name or "i")
        self._on_emit.update(
            (each, f"shared_min_i64(team + {word}, {index});")
            for each, word in zip(spread.accumulators, stops, strict=False)
        )
        self._reset(0, stops.stop, _NEVER)
        count = statements.name(spread.count)
        code.line(
            f"if (thread == 0 || !working) shared_min_i64(team, !working ? -1 : {count} < 0 ? 0 : {count});"
        )
        self._begin(spread)
        code.line(f"i64 end, stopped = {_NEVER}, failure, own_failure = -1;")
        with code.block(f"for (i64 base = 0;; base += {_ROUND})"):
            code.line("sync_group();\nend = team[0];\nfailure = team[1];")
            for word in stops:
                code.line(
                    f"stopped = team[{word}]"
                    + f" > stopped ? team[{word}] : stopped" * (word > stops.start)
                    + ";"
                )
            code.line("sync_group();\nif (base >= end || base > failure || base > stopped) break;")
            code.line(f"const i32 steps = end - base < {_ROUND} ? end - base : {_ROUND};")
            code.line(f"i64 {index} = base;")

            def on_failure() -> None:
                code.line(f"shared_min_i64(team + 1, own_failure = {index});")

            with statements.leaving_by(exits, on_failure, "if (own_failure < 0) shared_min_i64(team, -1);"):
                statements.burn(f"(steps / THREADS + 1) * {step_cost(spread.body)}")
                with code.block("for (i32 step = thread; step < steps; step += THREADS)"):
                    code.line(f"{index} = base + step;")
                    statements.write(spread.body.statements)
        self._finish(spread)
        code.line(f"const bool has_failed = failure != {_NEVER} && failure <= stopped;")
        if any(isinstance(each, ir.Check) for each in ir.walk(spread.body)):
            with code.block("if (end >= 0 && has_failed && own_failure == failure)"):
                statements.report(exits)
        code.line("if (end < 0 || has_failed) working = false;")

    def _reset(self, start: int, stop: int, value: str) -> None:
        self._code.line(f"""
sync_group();
#pragma unroll 1
for (u32 i = {start} + thread; i < {stop}; i += THREADS) team[i] = {value};
sync_group();""")

    def _merge(self, accumulator: ir.Sum | ir.Least, local: ir.Local, first: int) -> None:
        """Gives every thread the total of all their totals."""
        code, total, last = self._code, self._statements.memory.name(local), local.size - 1
        self._reset(first, first + local.size, "0" if isinstance(accumulator, ir.Sum) else _NEVER)
        if isinstance(accumulator, ir.Sum):
            top = last - accumulator.type.is_float
            with code.rolled("i", top + 1):
                code.line(f"""
const i64 digit = {total}[i], carry = i < {top} ? digit >> {ir.DIGIT_BITS} : 0;
if (digit) shared_add_u64(team + {first} + i, i < {top} ? digit & 0xffffffffu : digit);
if (carry) shared_add_u64(team + {first + 1} + i, carry);""")
            if accumulator.type.is_float:
                code.line(f"if ({total}[{last}]) shared_or_u64(team + {first + last}, {total}[{last}]);")
            code.line("sync_group();")
            with code.rolled("i", local.size):
                code.line(f"{total}[i] = team[{first} + i];")
            return
        least = code.variable("bool", "is_least", f"{total}[{last}] != 0")
        code.line(f"if ({least}) shared_min_i64(team + {first + last}, 1);")
        for word in range(last):
            code.line(f"""
if ({least}) shared_min_i64(team + {first + word}, {total}[{word}]);
sync_group();
{least} = {least} && {total}[{word}] == team[{first + word}];
{total}[{word}] = team[{first + word}];""")
        code.line("sync_group();\n" * (not last) + f"{total}[{last}] = team[{first + last}] == 1;")


def _stretches(
    statements: Sequence[ir.Statement],
) -> Iterator[tuple[Sequence[ir.Statement], ir.Spread | None, Sequence[ir.Statement]]]:
    """The statements before each Spread, the Spread, and all from it on; then those after the last."""
    start = 0
    for place, statement in enumerate(statements):
        if isinstance(statement, ir.Spread):
            yield statements[start:place], statement, statements[place:]
            start = place + 1
    yield statements[start:], None, ()
