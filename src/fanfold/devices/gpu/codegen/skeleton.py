"""The one kernel that every job becomes: a grid-stride loop over tiles. `sinks.py` has its outline."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from fanfold.compiler import ir
from fanfold.devices.gpu.codegen import status
from fanfold.devices.gpu.codegen.blueprint import Blueprint
from fanfold.devices.gpu.codegen.code import Code, c_type, identifier, stored_type
from fanfold.devices.gpu.codegen.dialects import RELAXED
from fanfold.devices.gpu.codegen.fetching import Fetcher, slot_of
from fanfold.devices.gpu.codegen.memory import Memory
from fanfold.devices.gpu.codegen.sinks import Sink
from fanfold.devices.gpu.codegen.spreads import Spreads, shared_words
from fanfold.devices.gpu.codegen.statements import FUEL, Exits, Statements
from fanfold.devices.gpu.codegen.text import load_bytes

ENTRY = "map_reduce"
# All threads ask at one address whether they are still needed, and it can answer only so often.
_TILES_BETWEEN_ASKING = 16

# The uniforms come next, then each array's buffer, and then the sinks' parameters.
_PARAMETERS = (
    "i64 start",
    "i64 stop",
    "u32 patience",
    "u32 first_worker",
    "i64 text_room",
    "GLOBAL u64 *status",
    "volatile GLOBAL const i32 *cancel",
    "GLOBAL u64 *reports",
    "GLOBAL const u8 *RESTRICT tables",
    "GLOBAL u8 *locals",
    "GLOBAL u8 *texts",
)


@dataclass(frozen=True)
class Source:
    text: str
    parameters: int
    has_fences: bool


def write_source(blueprint: Blueprint[Sink], misaligned: Set[ir.Array] = frozenset()) -> Source:
    """The `misaligned` arrays' elements are not at multiples of their size."""
    with blueprint.writing:
        return _Writer(blueprint, misaligned).source()


class _Writer:
    """It is the sinks' `Site`."""

    def __init__(self, blueprint: Blueprint[Sink], misaligned: Set[ir.Array]) -> None:
        self.code, self.hardware, self.shape = Code(), blueprint.hardware, blueprint.shape
        self._blueprint, self._kernel = blueprint, blueprint.kernel
        self._parameters = list(_PARAMETERS)
        self._shared: list[str] = []
        self._memory = Memory(self.code, blueprint.storage, misaligned)
        self._statements = Statements(
            self.code, self._memory, blueprint.uniforms, blueprint.reports, self._delegate
        )
        self._spreads = Spreads(self, self._statements, blueprint.inner_sinks)
        self._sinks = {each: sink for sink in blueprint.sinks for each in sink.accumulators}

    def source(self) -> Source:
        code, blueprint, dialect = self.code, self._blueprint, self.hardware.dialect
        code.define(RELAXED)
        code.define(status.WORDS)
        code.define(status.is_needed(blueprint.stops))
        self._begin()
        self._tiles()
        self._call("finish")
        parameters = ",\n    ".join(self._parameters)
        kernel = "\n".join(
            [f"KERNEL void {ENTRY}(\n    {parameters})\n{{", *self._shared, *code.lines, "}\n"]
        )
        text = "\n\n".join([*code.definitions, kernel])
        words = set(re.findall(r"\w+", text))
        needs_f64 = not words.isdisjoint(("f64", "bits_of_f64", "f64_of_bits"))
        atomics = "\n".join(definition for name, definition in dialect.atomics().items() if name in words)
        sizes = f"#define THREADS {self.shape.threads}\n#define TILE {self.shape.tile}\n"
        prelude = (
            f"// {identifier(self._kernel.name)}\n"
            + sizes
            + dialect.prelude
            + dialect.doubles * needs_f64
            + atomics
        )
        return Source(f"{prelude}\n\n{text}", len(self._parameters), "fence" in words)

    # As a Site

    def parameter(self, type: str, hint: str) -> str:
        name = self.code.name(hint)
        self._parameters.append(type + " " * (type[-1] != "*") + name)
        return name

    def shared(self, type: str, hint: str, count: int) -> str:
        name = self.code.name(hint)
        self._shared.append(f"    SHARED_ARRAY {type} {name}[{count}];")
        return name

    def combine(self, fold: ir.Fold, left: Sequence[str], right: Sequence[str], position: str) -> list[str]:
        statements = self._statements
        results = statements.variables(fold.left)
        with self.code.block():
            for value, text in zip(fold.left + fold.right, (*left, *right), strict=True):
                statements.define(value, text)
            exits = statements.new_exits(fold.body, f"(i64)({position})", may_stall=False)
            with statements.leaving_by(exits, lambda: statements.report(exits), ""):
                statements.write(fold.body.statements)
                statements.assign(results, fold.body.outputs)
        return results

    def out_of_room(self, *, quits: bool = False) -> None:
        self.code.line("global_min_u64(status + OUT_OF_ROOM, 0);" + "\nworking = false;" * quits)

    def load_bytes(self, type: str, address: str) -> str:
        return load_bytes(self.code, type, address)

    # The outline

    def _begin(self) -> None:
        code, blueprint = self.code, self._blueprint
        code.line("const u32 thread = thread_index(), worker = group_index() * THREADS + thread;")
        code.line("const u32 workers = group_count() * THREADS;")
        self._unpack()
        self._memory.declare_own()
        if blueprint.polls:
            code.line(f"i32 fuel = {FUEL};")
        if self.shape.team:
            self._shared.append(f"    SHARED_ARRAY i64 team[{shared_words(blueprint.team_spreads)}];")
        self._call("begin")

    def _unpack(self) -> None:
        code, uniforms, names = self.code, self._blueprint.uniforms, self._statements.names
        fields = {value: code.name(value.name or "uniform") for value in uniforms.fields}
        members = "".join(f"    {stored_type(value.type)} {name};\n" for value, name in fields.items())
        code.define(f"typedef struct {{\n{members}}} Uniforms;")
        by_value = self._blueprint.uniforms_by_value
        self._parameters.append("const Uniforms uniforms" if by_value else "GLOBAL const Uniforms *uniforms")
        for value, name in fields.items():
            code.line(f"const {c_type(value.type)} {name} = uniforms{'.' if by_value else '->'}{name};")
        names.update(fields)
        for array, origin in uniforms.origins.items():
            buffer = self.parameter("GLOBAL const u8 *RESTRICT", f"{array.name} buffer")
            self._memory.declare_array(array, f"{buffer} + {names[origin]}")

    def _tiles(self) -> None:
        code, blueprint = self.code, self._blueprint
        code.line("// A launch is short enough to count in 32 bits, from the start of its first tile.")
        code.line("const i64 first = start & -(i64)TILE;")
        code.line("const u32 skipped = start - first, count = stop - start;")
        fetcher = None
        if fetches := [each for each in blueprint.fetches if self._memory.is_plain(each.array)]:
            fetcher = Fetcher(code, self._memory, self._statements.name, fetches, blueprint.lanes)
        code.line("bool working = true;")
        if asks := blueprint.polls or blueprint.stops:
            code.line("u32 tiles = 0;")
        more = "offset < skipped + count" + " && working" * (not (self.shape.team or blueprint.is_tiled))
        with code.block(f"for (u32 offset = group_index() * TILE; {more}; offset += group_count() * TILE)"):
            code.line("const i64 tile = first + offset;")
            if asks:
                with code.block(f"if (working && tiles++ % {_TILES_BETWEEN_ASKING} == 0)"):
                    code.line("working = is_needed(status, offset < skipped ? 0 : offset - skipped);")
            self._call("begin_tile")
            if self.shape.team:
                self._team_record()
            elif fetcher is None:
                self._records(is_whole=False)
            else:
                whole = "offset >= skipped && offset + TILE <= skipped + count"
                with code.block(f"if ({fetcher.is_aligned} && {whole})"):
                    self._statements.fetched = fetcher.fetch(self.shape.records)
                    self._records(is_whole=True)
                    self._statements.fetched = {}
                with code.block("else"):
                    self._records(is_whole=False)
            self._call("end_tile")

    def _records(self, *, is_whole: bool) -> None:
        code, statements, records = self.code, self._statements, self.shape.records
        scope: contextlib.AbstractContextManager[None]
        if is_whole or (self._blueprint.is_tiled and records > 1):
            scope = code.unrolled("record", records)
        else:
            scope = code.rolled("record", records) if records > 1 else contextlib.nullcontext()
        with scope:
            code.line(f"const u32 slot = {slot_of(records, self._blueprint.lanes)};")
            with code.block(
                "if (working)" if is_whole else "if (working && offset + slot - skipped < count)"
            ):
                exits = self._begin_record()
                with statements.leaving_by(exits, lambda: statements.report(exits), "working = false;"):
                    statements.write(self._kernel.body.statements)
                    self._call("end_record")

    def _team_record(self) -> None:
        def end_record() -> None:
            with self.code.block("if (thread == 0)"):
                self._call("end_record")

        self.code.line("const u32 slot = 0;")
        self._spreads.record_in_team(self._kernel.body, self._begin_record(), end_record)

    def _begin_record(self) -> Exits:
        self.code.line("const i64 position = first + (offset + slot);")
        self._statements.names[self._kernel.position] = "position"
        if self._blueprint.may_stall:
            self.code.line("u32 polls = 0;")
        return self._statements.new_exits(self._kernel.body, "position", may_stall=self._blueprint.may_stall)

    def _call(self, hook: str) -> None:
        for sink in self._blueprint.sinks:
            getattr(sink, hook)(self)

    def _delegate(self, statement: ir.Emit | ir.Intern | ir.Spread) -> None:
        code, statements = self.code, self._statements
        if isinstance(statement, ir.Spread):
            return self._spreads.alone(statement)
        values = [statements.name(value) for value in statement.values]
        leader = "if (thread == 0)" * self.shape.team
        if isinstance(statement, ir.Intern):
            (number,) = statements.variables([statement.result])
            with code.block(leader):
                found = self._sinks[statement.dictionary].intern(self, statement.dictionary, values)
                code.line(f"{number} = {found};")
            statements.names[statement.result] = number
        elif (accumulator := statement.accumulator) in self._spreads.sinks:
            self._spreads.emit(accumulator, values)
        else:
            with code.block(leader):
                key = None if statement.key is None else statements.name(statement.key)
                self._sinks[accumulator].emit(self, accumulator, key, values)
                if self._blueprint.stops:
                    code.define(status.NOTE_STOP)
                    place = self._kernel.accumulators.index(accumulator)
                    code.line(f"note_stop(status + STOPS + {place}, position - start);")
        return None
