"""The state of the code being written: which records are in the lanes, and what their values are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import field, replace
from typing import Protocol

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen.arithmetic import compute
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.lines import Line
from fanfold.devices.cpu.codegen.remarks import Remarks
from fanfold.devices.cpu.codegen.strips import Strip
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.devices.cpu.frame import Layout, Status
from fanfold.structs import dataclass


class Sink(Protocol):
    """The code that feeds one accumulator."""

    def begin(self, routine: Routine, width: int) -> None:
        """Before any emit by gangs of this width."""

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None: ...

    def finish(self, routine: Routine) -> None:
        """Leaves the accumulator as the host expects to find it."""


class Numbering(Protocol):
    """The code that feeds one dictionary."""

    def intern(self, gang: Gang, values: Sequence[Word]) -> Word: ...


@dataclass(frozen=True)
class ArrayWords:
    address: Word
    low: Word  # the bounds of its bytes, as offsets from the address
    high: Word


@dataclass
class Routine:
    """What all the gangs of one LLVM function share."""

    code: Function
    frame: Word
    packed: Word
    cancel: Word
    layout: Layout
    checks: Mapping[ir.Check, int]
    failure_slots: int
    used: Set[ir.Value]  # values that something reads
    watcher: int | None = None  # the slot of a `stalls.Watcher`'s function, if there is one
    stop: Word | None = None  # the end of the span, in the function that runs records
    shared_loops: Set[ir.Loop] = frozenset()  # whose steps are given to lanes
    arguments: dict[ir.Value, Word] = field(default_factory=dict)
    arrays: dict[ir.Array, ArrayWords] = field(default_factory=dict)
    tables: dict[ir.Table, str] = field(default_factory=dict)
    sinks: dict[ir.Accumulator, Sink] = field(default_factory=dict)
    numberings: dict[ir.Dictionary, Numbering] = field(default_factory=dict)
    strips: dict[ir.Value, Strip] = field(default_factory=dict)  # by the result of each of their loads
    hoisted: dict[object, list[Word]] = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)

    def scratch(self, size: int) -> Word:
        return self.frame.slot(self.layout.reserve_bytes(size))

    def poll(self) -> None:
        with self.code.when(self.cancel.load("i32", volatile=True).ne(0), likely=False):
            self.code.give(Status.CANCELLED)


@dataclass(frozen=True)
class Escape:
    """Where a failed check leaves its record in the frame, and where it goes then."""

    record: int
    label: str
    owner: Word | None = None  # within a Spread, the position of the record that runs it


NOTHING_FAILS = Escape(0, "")


@dataclass(frozen=True)
class Storage:
    """A local, laid out [element][lane]. If `lane` is set, the whole gang uses that one column."""

    slot: int
    lanes: int
    lane: Word | None = None


@dataclass(frozen=True)
class Spilled:
    """A vector in memory, whence a lane is quicker to fetch than from a register."""

    address: Word
    element: str

    def __getitem__(self, lane: Word | int) -> Word:
        # Volatile, or LLVM takes the lane from the register after all.
        return self.address.at(lane, self.element).load(self.element, volatile=True)


@dataclass
class Gang:
    """Code is only reached while some lane is active, so what is uniform may be done without a mask.

    A value that is the same in all lanes is a scalar word. In a gang of one, every value is.
    """

    routine: Routine
    width: int
    first: Word  # the position in lane 0
    escape: Escape
    storage: dict[ir.Local, Storage]
    varying: Set[ir.Value] = frozenset()
    mask_bits: int = 32  # how wide a mask's lanes are best kept
    mask: Word | None = None  # None if every lane is active
    diverged: bool = False  # whether an inactive lane may become active again
    records: Word | None = None  # how many lanes hold one, if not all
    in_loop: bool = False
    in_search: bool = False  # a long loop in which the lanes look at the same data
    # The arrays that are being fetched ahead, and which of their `rows`.
    streamed: set[tuple[ir.Array, ir.Value | None]] = field(default_factory=set)
    rows: dict[ir.Value, ir.Value] = field(default_factory=dict)  # a uniform value that was added to a line
    preset: Set[ir.Value] = frozenset()  # results that were known before their operations ran
    words: dict[ir.Value, Word] = field(default_factory=dict)
    lines: dict[ir.Value, Line] = field(default_factory=dict)
    foreseen: dict[ir.Value, Line] = field(default_factory=dict)  # exact, and true if they are bools
    definitions: dict[ir.Value, ir.Op] = field(default_factory=dict)  # of values whose line may not hold
    limits: dict[ir.Value, int] = field(default_factory=dict)  # from 0 up to this, in inactive lanes too

    @property
    def code(self) -> Function:
        return self.routine.code

    @property
    def last_lane(self) -> Word:
        return (self.records or self.code.constant("i64", self.width)) - 1

    def word(self, value: ir.Value) -> Word:
        if isinstance(value, ir.Constant):
            return self.code.constant(element_of(value.type), value.number)
        if isinstance(value, ir.Undefined):
            return self.code.constant(element_of(value.type), 0)
        return self.words.get(value) or self.routine.arguments[value]

    def line(self, value: ir.Value) -> Line | None:
        if value.type.is_float:
            return None
        word = self.word(value)
        return self.lines.get(value) if word.lanes else Line.of(word)

    def count_from(self, value: ir.Value, first: Word) -> None:
        """Gives the lanes consecutive integers."""
        self.lines[value] = Line.of(first, 1)
        self.words[value] = self.lines[value].vector(self.width) if self.width > 1 else first

    def shape_of(self, value: ir.Value) -> tuple[str, int]:
        """The element and lanes of a variable that can hold the value."""
        lanes = self.width if self.width > 1 and value in self.varying else 0
        if value.type is Type.BOOL:
            return self.code.mask_element(self.mask_bits, lanes), lanes
        return element_of(value.type), lanes

    def active(self, condition: Word) -> Word:
        return condition if self.mask is None else condition & self.mask

    def masked(self, word: Word, otherwise: int | Word = 0) -> Word:
        return word.broadcast(self.width) if self.mask is None else self.mask.select(word, otherwise)

    def under(self, mask: Word) -> Gang:
        return replace(self, mask=mask, diverged=True)

    def keep_first(self, count: Word) -> Word:
        """Leaves at most `count` lanes active, and gives their mask."""
        element = f"i{self.mask_bits}"
        self.records = count.intrinsic("umin", self.width)
        self.mask = self.code.sequence(element, range(self.width)).lt(self.records.resize(element))
        return self.mask

    def active_bits(self, condition: Word | None = None) -> Word:
        mask = self.mask if condition is None else self.active(condition)
        every = self.code.constant("i64", (1 << self.width) - 1)
        return every if mask is None else mask.lane_bits() if mask.lanes else mask.select(every, 0)

    def spill(self, word: Word) -> Spilled:
        word = word.broadcast(self.width)
        address = self.routine.scratch(word.bits // 8 * word.lanes)
        address.store(word)
        return Spilled(address, word.element)

    def by_lane(self, word: Word, type: Type | None = None) -> Callable[[Word | int], Word]:
        """Prepares for reading single lanes."""
        if word.lanes <= 1:
            scalar = word.lane(0)
            return lambda _: scalar
        if type is Type.BOOL:
            bits = word.lane_bits()
            return lambda lane: ((bits >> lane) & 1).ne(0)
        return self.spill(word).__getitem__

    @contextmanager
    def each_lane(self, condition: Word | None = None) -> Iterator[Word]:
        """A loop over the active lanes where the condition holds."""
        if self.width == 1:
            with self.code.when(self.code.constant("i1", True) if condition is None else condition.any()):
                yield self.code.constant("i64", 0)
        elif self.mask is None and condition is None:
            with self.code.counting(self.width) as lane:
                yield lane
        else:
            with self.code.each_bit(self.active_bits(condition)) as lane:
                yield lane

    @contextmanager
    def serially(
        self, needs: Iterable[ir.Value], condition: Word | None = None
    ) -> Iterator[tuple[Gang, Word]]:
        """A loop that gives each active lane a gang of its own, which knows the values that it needs.

        A value with a line is computed afresh there, so that its vector is dropped if nothing else reads it.
        """
        readers: dict[ir.Value, Callable[[Gang, Word], Word]] = {}
        for value in needs:
            self._prepare(value, readers)
        with self.each_lane(condition) as lane:
            storage = {
                local: place if place.lane is not None else replace(place, lane=lane)
                for local, place in self.storage.items()
            }
            single = Gang(self.routine, 1, self.first + lane, self.escape, storage)
            for value, read in readers.items():
                single.words[value] = read(single, lane)
            yield single, lane

    def _prepare(self, value: ir.Value, readers: dict[ir.Value, Callable[[Gang, Word], Word]]) -> None:
        if value in readers:
            return
        word, line, op = self.word(value), self.lines.get(value), self.definitions.get(value)
        if word.lanes and line is not None and line.is_exact:
            readers[value] = lambda _, lane: line.at(lane)
        elif word.lanes and op is not None:
            for operand in op.operands:
                self._prepare(operand, readers)
            types = op.operands[-1].type, value.type
            readers[value] = lambda single, _: compute(op.opcode, *types, [*map(single.word, op.operands)])
        else:
            read = self.by_lane(word, value.type)
            readers[value] = lambda _, lane: read(lane)

    def lane_by_lane(self, needs: Iterable[ir.Value], type: Type, scalar: Callable[[Gang], Word]) -> Word:
        """A vector whose active lanes are computed one at a time."""
        results = Collector(self, type)
        with self.serially(needs) as (single, lane):
            results.set(lane, scalar(single))
        return results.vector()


class Collector:
    """A vector that is filled in one lane at a time."""

    def __init__(self, gang: Gang, type: Type, initial: Word | None = None) -> None:
        self._gang = gang
        self._type = type
        self._element = f"i{gang.mask_bits}" if type is Type.BOOL else element_of(type)
        self._address = gang.routine.scratch(8 * gang.width)
        if initial is not None:
            self._address.store(initial.as_mask(self._element).broadcast(gang.width))

    def set(self, lane: Word, scalar: Word) -> None:
        self._address.at(lane, self._element).store(scalar.as_mask(self._element))

    def vector(self) -> Word:
        gang = self._gang
        word = self._address.load(self._element, gang.width)
        return (
            word.as_mask(gang.code.mask_element(word.bits, gang.width)) if self._type is Type.BOOL else word
        )


def to_memory(word: Word, type: Type) -> Word:
    """A bool is stored as a byte that is 0 or 1."""
    return word.as_mask("i8") & 1 if type is Type.BOOL else word


def from_memory(word: Word, type: Type) -> Word:
    return word.ne(0) if type is Type.BOOL else word
