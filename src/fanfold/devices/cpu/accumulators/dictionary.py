"""Interning keys. A gang looks once in the table for each key, and calls `find` for those it missed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import hash_table, looks, signatures
from fanfold.devices.cpu.accumulators.foresight import Foresight
from fanfold.devices.cpu.accumulators.hash_table import COUNT, CREDIT, HOST, TABLE, HashTable
from fanfold.devices.cpu.accumulators.tally import Feeder, Owner
from fanfold.devices.cpu.codegen.gang import Collector, Gang, Routine, to_memory
from fanfold.devices.cpu.codegen.words import Word

_MISSED = -1
_CACHED_TEXTS, _CACHED_INTEGERS = 1 << 11, 1 << 15


class Interner(Feeder):
    def __init__(self, dictionary: ir.Dictionary, layout: frame.Layout) -> None:
        self.dictionary, self.table = dictionary, HashTable(dictionary)
        self.slot = layout.reserve(self.table.state_slots)
        self.cells: dict[int, int] = {}  # of the accumulators that it owns, by their places
        self.foresight: Foresight | None = None
        self._find = f"find{self.slot}"
        self._owned: list[ir.Accumulator] = []

    def own(self, place: int, accumulator: ir.Accumulator) -> Owner:
        self._owned.append(accumulator)
        self.cells[place] = (accumulator.keys or 0) // self.dictionary.capacity
        return Owner(self.slot + COUNT, self.slot + CREDIT, self.cells[place])

    def begin(self, routine: Routine, width: int) -> None:
        assert width <= self.dictionary.capacity
        owned = zip(self._owned, self.cells.values(), strict=True)
        owned_bytes = sum(_cell_slots(accumulator) * cells for accumulator, cells in owned) * frame.SLOT
        self.table.write_find(routine.code.module, self._find, self.table.key_bytes + owned_bytes, width)

    def anticipate(self, gang: Gang, values: Sequence[Word]) -> list[Word]:
        """The signatures to give `intern` later. Meanwhile, the entries of a large table are fetched."""
        state = gang.routine.frame.slot(self.slot)
        signature = signatures.quick_signatures(gang, self.dictionary, self._key(values))
        with gang.code.when(state.slot(COUNT).load("i64").gt(_CACHED_TEXTS)):
            start, homes = state.slot(TABLE).load("ptr"), self.table.home(state, signature)
            offsets = gang.by_lane(homes * self.table.entry_slots)
            for lane in range(gang.width):
                start.slot(offsets(lane)).prefetch()
        return signature

    def _key(self, values: Sequence[Word]) -> list[Word]:
        typed = zip(values, self.dictionary.types, strict=True)
        return [to_memory(word, type).resize("i64", type.is_signed) for word, type in typed]

    def intern(self, gang: Gang, values: Sequence[Word], signature: Sequence[Word] = ()) -> Word:
        code, state, key = gang.code, gang.routine.frame.slot(self.slot), self._key(values)
        if any(isinstance(each, ir.Append) for each in self._owned):  # those grow with no new key
            with code.when(state.slot(CREDIT).load("i64").lt(0), likely=False):
                self._ask_host(gang.routine, state)
        if gang.width == 1:
            return self._one(gang, state, key)
        return self._many(
            gang, state, key, signature or signatures.quick_signatures(gang, self.dictionary, key)
        )

    def _one(self, gang: Gang, state: Word, key: Sequence[Word]) -> Word:
        code = gang.code
        missed, found = code.label("missed"), code.label("found")
        number = code.holding(self._look(state, key, missed))
        code.jump(found)
        code.begin(missed)
        with code.loop("find") as loop:
            number.set(self._call_find(state, key))
            loop.leave_unless(number.get().lt(0))
            self._ask_host(gang.routine, state)
        code.enter(found)
        return number.get()

    def _look(self, state: Word, key: Sequence[Word], missed: str) -> Word:
        """The number of a key that is in its home entry. For any other, control goes to `missed`."""
        code, table = state.code, self.table

        def unless(condition: Word) -> None:
            with code.when(~condition, likely=False):
                code.escape(missed)

        if self.dictionary.texts:
            unless(~signatures.has_long_text(self.dictionary, key))
        signature = signatures.quick_signature(self.dictionary, key)
        entry = table.entry(state.slot(TABLE).load("ptr"), table.home(state, signature))
        unless(table.holds(entry, signature))
        number = table.number_in(entry)
        if not self.dictionary.texts:  # whose signatures are never zero
            unless(number.gt(_MISSED))
        return number

    def _many(self, gang: Gang, state: Word, key: Sequence[Word], signature: Sequence[Word]) -> Word:
        code = gang.code
        numbers = code.holding(self._look_together(gang, state, signature))
        missing = gang.active_bits(numbers.get().lt(0))
        with code.when(missing.ne(0), likely=False):
            readers, results = [gang.by_lane(word) for word in key], Collector(gang, Type.I32, numbers.get())
            waiting = code.holding(missing)
            with code.loop("find") as loop:
                bits = waiting.get()
                loop.leave_unless(bits.ne(0))
                lane = bits.intrinsic("cttz", flag=True)
                number = self._call_find(state, [read(lane) for read in readers])
                results.set(lane, number)
                waiting.set(bits & (bits - 1))
                with code.when(number.lt(0), likely=False):
                    self._ask_host(gang.routine, state)
                    waiting.set(gang.active_bits())  # the numbers found so far may mean nothing now
            numbers.set(results.vector())
        return numbers.get()

    def _look_together(self, gang: Gang, state: Word, signature: Sequence[Word]) -> Word:
        def at_homes() -> Word:
            return looks.look_at_homes(gang, self.table, state, signature)

        def ahead(use: Callable[[Sequence[Word]], None]) -> None:
            assert self.foresight is not None
            self.foresight.look(gang, lambda values: use(self._key(values)))

        def in_lines() -> Word:
            return looks.look_in_lines(gang, self.table, state, signature, ahead if self.foresight else None)

        if self.dictionary.texts or self.dictionary.capacity <= _CACHED_INTEGERS:
            return at_homes()
        return gang.code.choose(state.slot(COUNT).load("i64").gt(_CACHED_INTEGERS), in_lines, at_homes)

    def _call_find(self, state: Word, key: Sequence[Word]) -> Word:
        number = state.code.call("i32", self._find, state, *key)
        with state.code.when(number.eq(hash_table.NO_MEMORY), likely=False):
            state.code.give(frame.Status.OUT_OF_MEMORY)
        return number

    def _ask_host(self, routine: Routine, state: Word) -> None:
        """The host gives more credit, and may first set the dictionary aside with all that it owns."""
        code = routine.code
        for accumulator in self._owned:
            routine.sinks[accumulator].finish(routine)
        status = code.value("i32", 0, f"call i32 {state.slot(HOST).load('ptr').text}()")
        with code.when(status.ne(frame.Status.DONE), likely=False):
            code.give(status)


def _cell_slots(accumulator: ir.Accumulator) -> int:
    """About what a key costs. The host goes by what it finds; this decides when it is asked."""
    match accumulator:
        case ir.Least():
            return 1 + accumulator.keep * len(accumulator.types)
        case ir.Fold():
            return 1 + len(accumulator.left)
    return 2
