"""A gang's one look in a hash table. A key that is far from its home is missed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.hash_table import TABLE, HashTable
from fanfold.devices.cpu.codegen.gang import Collector, Gang
from fanfold.devices.cpu.codegen.words import Word

_QUAD = 4  # slots
_LINE = frame.CACHE_LINE // frame.SLOT
_UNROLLED = 4

# Calls its argument with the signatures of a later gang, if there is one.
Ahead = Callable[[Callable[[Sequence[Word]], None]], None]


def look_at_homes(gang: Gang, table: HashTable, state: Word, signature: Sequence[Word]) -> Word:
    """Each lane's number, or -1. For a sparse table. A narrow entry's neighbour is looked at too."""
    start, slots = state.slot(TABLE).load("ptr"), max(table.entry_slots, _QUAD)
    offsets = gang.by_lane(_offsets(table, state, signature, slots))
    group = max(gang.code.target.register_bits // 64, _QUAD)
    found = []
    for first in range(0, gang.width, group):
        lanes = [lane % gang.width for lane in range(first, first + group)]
        entries = [start.slot(offsets(lane)) for lane in lanes]
        columns: list[Word] = []
        for slot in range(0, table.words + 1, _QUAD):
            columns += _transposed([entry.slot(slot).load("i64", _QUAD) for entry in entries])
        key = [word.shuffle(lanes) if word.lanes else word for word in signature]
        numbers = columns[0].like(0)
        # An empty entry seems to hold the key of zeros, but comes after any that does.
        for slot in reversed(range(0, slots, table.entry_slots)):
            same = (column.eq(word) for column, word in zip(columns[slot:], key, strict=False))
            holds = functools.reduce(operator.and_, same, gang.code.constant("i1", True))
            numbers = holds.select(columns[slot + table.words], numbers)
        found.append(numbers)
    while len(found) > 1:
        found = [low.concatenate(high) for low, high in zip(found[::2], found[1::2], strict=True)]
    return found[0].shuffle(range(gang.width)).resize("i32") - 1


def look_in_lines(
    gang: Gang, table: HashTable, state: Word, signature: Sequence[Word], ahead: Ahead | None
) -> Word:
    """The same for a table too large for the caches, where all of a home's cache line is worth a look."""
    code, start, slots = gang.code, state.slot(TABLE).load("ptr"), max(table.entry_slots, _LINE)
    offsets = gang.by_lane(_offsets(table, state, signature, slots))
    readers = [gang.by_lane(word) for word in signature]
    if ahead is None:
        with code.counting(gang.width) as lane:
            start.slot(offsets(lane)).prefetch()
    else:
        later = gang.routine.scratch(gang.width * frame.SLOT)
        ahead(lambda words: later.store(_offsets(table, state, words, slots).broadcast(gang.width)))
    numbers, step = Collector(gang, Type.I32), min(_UNROLLED, gang.width)
    with code.counting(gang.width, step) as first:
        for lane in (first + each for each in range(step)):
            if ahead is not None:  # one at a time: a burst of fetches would stall
                start.slot(later.slot(lane).load("i64")).prefetch()
            line = start.slot(offsets(lane))
            words = line.load("i64", slots)
            matches = lane.like(sum(1 << slot for slot in range(0, slots, table.entry_slots)))
            for place, read in enumerate(readers):
                matches &= words.eq(read(lane)).lane_bits() >> place
            entry = line.slot(matches.intrinsic("cttz", flag=True) & slots - 1)
            numbers.set(lane, matches.ne(0).select(entry.slot(table.words).load("i32"), 0))
    return numbers.vector() - 1


def _offsets(table: HashTable, state: Word, signature: Sequence[Word], slots: int) -> Word:
    """Of the aligned slots around each home, which are those that a search tries first."""
    return table.home(state, signature) * table.entry_slots & -slots


def _transposed(quads: list[Word]) -> list[Word]:
    """A vector for each of the four slots, in the steps that x86 is quickest at."""
    if len(quads) > _QUAD:
        quads = [low.concatenate(high) for low, high in zip(quads[:_QUAD], quads[_QUAD:], strict=True)]
    lanes = quads[0].lanes

    def interleaved(a: Word, b: Word, run: int, side: int) -> Word:
        starts = range(side * run, lanes, 2 * run)
        return a.shuffle(
            [at + other + step for at in starts for other in (0, lanes) for step in range(run)], b
        )

    pairs = [[interleaved(quads[at], quads[at + 1], 1, odd) for at in (0, 2)] for odd in (0, 1)]
    return [interleaved(low, high, 2, upper) for upper in (0, 1) for low, high in pairs]
