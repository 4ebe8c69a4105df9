"""Text keys that wait, with their values, to be looked up by a full gang.

Records that run one at a time would wait for each key's cache misses in turn. So a dictionary's Intern, and
all that uses the key's number, is moved to a function of its own. What a dictionary owns keeps no order, and
nothing that is moved can fail, so the delay cannot be seen.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fanfold.compiler import ir, survey
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.dictionary import Interner
from fanfold.devices.cpu.codegen.gang import NOTHING_FAILS, Gang, Routine, from_memory, to_memory
from fanfold.devices.cpu.codegen.hot import usual_bits
from fanfold.devices.cpu.codegen.statements import run_block
from fanfold.devices.cpu.codegen.text import pointer_to
from fanfold.devices.cpu.codegen.words import Word, stored_element
from fanfold.structs import dataclass

WIDTH = 32
_LENGTH = 256
_MOST_INTERNS = 2  # of one dictionary: each has a gang's code to compile


@dataclass(frozen=True)
class Deferred:
    intern: ir.Intern
    users: ir.Block  # all that depends on its result
    inputs: tuple[ir.Value, ...]
    row: ir.Append  # the record emits the inputs to this, in place of running those


def defer_lookups(kernel: ir.Kernel) -> tuple[ir.Block, list[Deferred]]:
    """The body without the Interns that can wait, and those. A dictionary's all wait, or none does."""
    body, deferred = kernel.body, list[Deferred]()
    for place, dictionary in enumerate(kernel.accumulators):
        if isinstance(dictionary, ir.Dictionary) and dictionary.texts and dictionary.capacity >= WIDTH:
            owned = [kernel.accumulators[each] for each, owner in kernel.owners if owner == place]
            found: list[Deferred] = []
            rest = _without(body, dictionary, set(filter(_can_wait, owned)), found)
            if len(found) <= _MOST_INTERNS and not any(
                _feeds(each, dictionary, owned) for each in ir.walk(rest)
            ):
                body, deferred = rest, deferred + found
    return body, deferred


def _can_wait(accumulator: ir.Accumulator) -> bool:
    match accumulator:
        case ir.Append():
            return not accumulator.texts  # which may be gone by then
        case ir.Fold():
            return not any(isinstance(each, ir.Check) for each in ir.walk(accumulator.body))
    return True


def _feeds(statement: ir.Statement, dictionary: ir.Dictionary, owned: Sequence[ir.Accumulator]) -> bool:
    if isinstance(statement, ir.Intern):
        return statement.dictionary is dictionary
    return isinstance(statement, ir.Emit) and statement.accumulator in owned


def _without(
    block: ir.Block, dictionary: ir.Dictionary, patient: set[ir.Accumulator], found: list[Deferred]
) -> ir.Block:
    statements = list(block.statements)
    for statement in block.statements:
        if isinstance(statement, ir.Intern) and statement.dictionary is dictionary:
            moved = ir.Block((statement, *_dependents(statement.result, statements)))
            results = {result for each in moved.statements for result in ir.results_of(each)}
            if results.isdisjoint(block.outputs) and all(
                each is statement or isinstance(each, ir.Op | ir.If) or _feeds(each, dictionary, [*patient])
                for each in ir.walk(moved)
            ):
                inputs = tuple(survey.free_values(moved))
                row = ir.Append("backlog", tuple(value.type for value in inputs))
                found.append(Deferred(statement, ir.Block(moved.statements[1:]), inputs, row))
                statements[statements.index(moved.statements[-1])] = ir.Emit(row, None, inputs)
                statements = [each for each in statements if each not in moved.statements]
    for place, statement in enumerate(statements):
        if isinstance(statement, ir.If):
            then, otherwise = (_without(arm, dictionary, patient, found) for arm in ir.blocks_of(statement))
            statements[place] = replace(statement, then=then, otherwise=otherwise)
        elif isinstance(statement, ir.Loop):
            statements[place] = replace(statement, body=_without(statement.body, dictionary, patient, found))
    return ir.Block(tuple(statements), block.outputs)


def _dependents(value: ir.Value, statements: Sequence[ir.Statement]) -> list[ir.Statement]:
    derived, found = {value}, []
    for statement in statements:
        if not derived.isdisjoint(survey.reads([statement])):
            found.append(statement)
            derived.update(ir.results_of(statement))
    return found


class Backlog:
    """The `Sink` for a deferred block's row. It starts each span empty, as text may not outlive one."""

    def __init__(self, deferred: Deferred, layout: frame.Layout, *, copies_texts: bool) -> None:
        """Texts must be copied if they may be in scratch, which the next record writes over."""
        self._deferred = deferred
        self._columns = {value: layout.reserve(_LENGTH) for value in deferred.inputs}
        # A copy's address has a column of its own, since the original's may be another text's too.
        self._copies = {
            place: (layout.reserve(_LENGTH), layout.reserve_bytes((_LENGTH + 1) * ir.TEXT_PADDING))
            for place in deferred.intern.dictionary.texts
            if copies_texts
        }
        self.name = f"look_up{layout.reserve(1)}"

    def begin(self, routine: Routine, width: int) -> None:
        self._count = routine.code.holding(routine.code.constant("i64", 0))

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        code, memory, count = gang.code, gang.routine.frame, self._count.get()
        words, is_due = dict(zip(self._deferred.inputs, values, strict=True)), count.eq(_LENGTH - 1)
        for place, (addresses, copies) in self._copies.items():
            address, size = map(gang.word, self._deferred.intern.values[place : place + 2])
            copy, is_long = memory.slot(copies).at(count * ir.TEXT_PADDING), size.gt(ir.TEXT_PADDING)
            code.copy(copy, pointer_to(address), ir.TEXT_PADDING)
            memory.slot(addresses).slot(count).store(is_long.select(address, copy.cast("ptrtoint", "i64")))
            is_due |= is_long
        for value, slot in self._columns.items():
            memory.slot(slot).at(count, stored_element(value.type)).store(to_memory(words[value], value.type))
        self._count.set(count + 1)
        with code.when(is_due, likely=False):
            self.finish(gang.routine)

    def finish(self, routine: Routine) -> None:
        code, count = routine.code, self._count.get()
        status = code.call("i32", self.name, routine.frame, routine.packed, routine.cancel, count)
        with code.when(status.ne(frame.Status.DONE), likely=False):
            code.give(status)
        self._count.set(count.like(0))

    def write_gangs(self, routine: Routine, interner: Interner, count: Word) -> None:
        """The body of the function that `finish` calls. All the entries are fetched before any is needed."""
        intern, users = self._deferred.intern, self._deferred.users
        columns = [routine.layout.reserve(_LENGTH) for _ in intern.values]
        with self._gangs(routine, count) as gang:
            signature = interner.anticipate(gang, self._key(gang))
            for slot, word in zip(columns, signature, strict=True):
                routine.frame.slot(slot).slot(gang.first).store(word.broadcast(WIDTH))
        with self._gangs(routine, count) as gang:
            signature = [routine.frame.slot(slot).slot(gang.first).load("i64", WIDTH) for slot in columns]
            gang.words[intern.result] = interner.intern(gang, self._key(gang), signature)
            run_block(gang, users)

    def _key(self, gang: Gang) -> list[Word]:
        key = [*map(gang.word, self._deferred.intern.values)]
        for place, (addresses, _) in self._copies.items():
            key[place] = gang.routine.frame.slot(addresses).slot(gang.first).load("i64", WIDTH)
        return key

    @contextmanager
    def _gangs(self, routine: Routine, count: Word) -> Iterator[Gang]:
        users = self._deferred.users
        varying = varying_values(users, {*self._columns, self._deferred.intern.result})
        with routine.code.counting(count, WIDTH) as first:
            gang = Gang(routine, WIDTH, first, NOTHING_FAILS, {}, varying, usual_bits(users, varying))
            gang.keep_first(count - first)
            for value, slot in self._columns.items():
                element = stored_element(value.type)
                column = routine.frame.slot(slot).at(first, element).load(element, WIDTH)
                gang.words[value] = from_memory(column, value.type)
            yield gang
