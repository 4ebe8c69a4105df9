"""A circuit before it has pipeline stages: cells joined by one-bit nets.

A value is a tuple of nets, so shifts, masks and conversions are only wiring, and cost nothing.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from fanfold.compiler import ir
from fanfold.compiler.types import Type

Net: TypeAlias = int
Word: TypeAlias = tuple[Net, ...]  # lowest bit first
ZERO, ONE = 0, 1


class Kind(enum.Enum):
    STATIC = "static"  # steady during a run, so any stage may read it
    INPUT = "input"  # arrives in the first stage
    STATE = "state"  # also arrives in the first stage, from the FEEDBACK that is its detail
    FEEDBACK = "feedback"
    OUTPUT = "output"
    PENDING = "pending"  # stands for a word that is not known yet
    NOT = "not"
    AND = "and"
    OR = "or"
    XOR = "xor"
    MUX = "mux"  # a one-bit chooser, the word for 1, and the word for 0
    ADD = "add"
    SUB = "sub"
    EQUAL = "eq"
    LESS = "lt"  # unsigned
    OPERATOR = "operator"
    READ = "read"  # of a memory that records only read: an address
    PORT = "port"  # of a local array: an address, the data, and whether to write it


BITWISE = frozenset({Kind.NOT, Kind.AND, Kind.OR, Kind.XOR, Kind.MUX})


@dataclass(eq=False, slots=True)
class Cell:
    kind: Kind
    inputs: tuple[Word, ...]
    outputs: Word
    name: str
    location: ir.Location | None
    detail: Any = None
    follows: Cell | None = None  # it must be in a later stage than this one
    # For choosing which unit to share: a bit for each nearest shared unit upstream, and roughly its stage.
    upstream: int = 0
    level: int = 0

    def input_nets(self) -> Iterator[Net]:
        return (net for word in self.inputs for net in word if net > ONE)


class Netlist:
    """New cells take the current name and location."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.drivers: dict[Net, Cell] = {}
        self.aliases: dict[Net, Net] = {}
        self.name = ""
        self.location: ir.Location | None = None

    def cell(self, kind: Kind, inputs: tuple[Word, ...], width: int, detail: Any = None) -> Cell:
        first = len(self.drivers) + ONE + 1
        cell = Cell(kind, inputs, tuple(range(first, first + width)), self.name, self.location, detail)
        cell.upstream, cell.level = self.behind(inputs)
        self.drivers.update(dict.fromkeys(cell.outputs, cell))
        self.cells.append(cell)
        return cell

    def named(self, name: str, kind: Kind, width: int, detail: Any = None) -> Cell:
        """A cell whose inputs, if it has any, are given later."""
        cell = self.cell(kind, (), width, detail)
        cell.name = name
        return cell

    def settle(self, pending: Cell, word: Word) -> None:
        self.aliases.update(zip(pending.outputs, word, strict=True))

    def settled(self, word: Word) -> Word:
        return tuple(map(self.aliases.get, word, word))

    def behind(self, words: tuple[Word, ...]) -> tuple[int, int]:
        """The `upstream` and `level` of these words together."""
        upstream = level = 0
        for driver in {self.drivers[net] for word in words for net in word if net > ONE}:
            upstream |= driver.upstream
            level = max(level, driver.level)
        return upstream, level


def width_of(holder: ir.Value | ir.Buffer) -> int:
    return 1 if holder.type is Type.BOOL else holder.type.bits


def constant_word(number: int, width: int) -> Word:
    return tuple(number >> place & 1 for place in range(width))


def number_of(word: Word) -> int | None:
    """The word's unsigned value, if it is constant."""
    return None if max(word, default=ZERO) > ONE else sum(bit << place for place, bit in enumerate(word))


def resized(word: Word, width: int, *, signed: bool = False) -> Word:
    return word[:width] + (word[-1] if signed else ZERO,) * (width - len(word))


def narrowed(word: Word, low: int, high: int) -> Word:
    """The word, known to be from `low` to `high`, with its high bits rewired to need no logic."""
    if low == high:
        return constant_word(low, len(word))
    if low >= 0:
        return resized(word[: high.bit_length()], len(word))
    return resized(word[: max(high, ~low).bit_length() + 1], len(word), signed=True)


def trimmed(word: Word) -> Word:
    """A signed word without the copies of its sign."""
    width = len(word)
    while width > 1 and word[width - 1] == word[width - 2]:
        width -= 1
    return word[:width]


def unsigned_bounds(word: Word) -> tuple[int, int]:
    least = sum(1 << place for place, net in enumerate(word) if net == ONE)
    return least, sum(1 << place for place, net in enumerate(word) if net != ZERO)
