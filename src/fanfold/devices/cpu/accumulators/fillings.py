"""The host's side of a dictionary: it keeps count of the memory, and sets fillings aside."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators import heap
from fanfold.devices.cpu.accumulators.dictionary import Interner
from fanfold.devices.cpu.accumulators.hash_table import ARENAS, COUNT, CREDIT, HOST, LIST, SHIFT, TABLE
from fanfold.devices.cpu.accumulators.tally import Feeder, Tally, open_feeders
from fanfold.partials.formats import Columns, Interned, Keyed, Owned
from fanfold.partials.keyed import Gatherer

_Callback = ctypes.CFUNCTYPE(ctypes.c_int32)
# The kernel is given its limit in this many parts, and the memory is measured after each.
_INSTALMENTS = 8


def open_tallies(
    feeders: Sequence[Feeder], memory: frame.Memory, gatherer_for: Callable[[int], Gatherer]
) -> list[Tally]:
    """One for each accumulator. `gatherer_for` takes a dictionary's place."""
    opened = open_feeders([feeder for feeder in feeders if not isinstance(feeder, Interner)], memory)
    for place, feeder in enumerate(feeders):
        if isinstance(feeder, Interner):
            owned = [(opened[feeders[each]], cells) for each, cells in sorted(feeder.cells.items())]
            opened.update({feeders[each]: _OwnedTally() for each in feeder.cells})
            opened[feeder] = _DictionaryTally(feeder, memory, owned, gatherer_for(place))
    return [opened[feeder] for feeder in feeders]


class _OwnedTally(Tally):
    def drain(self) -> Owned:
        return Owned()


class _DictionaryTally(Tally):
    def __init__(
        self, interner: Interner, memory: frame.Memory, owned: list[tuple[Tally, int]], gatherer: Gatherer
    ) -> None:
        self._dictionary, self._table = interner.dictionary, interner.table
        self._state = memory[interner.slot : interner.slot + interner.table.state_slots]
        self._arenas = self._state[ARENAS:].reshape(-1, heap.ARENA_SLOTS)
        self._owned, self._gatherer = owned, gatherer
        self._memory: tuple[frame.Memory, frame.Memory] | None = None  # the table and the list
        self._errors: list[BaseException] = []
        answers = _answers(weakref.WeakMethod(self._make_room), self._errors)
        next(answers)
        self._callback = _Callback(answers.__next__)
        # At exit a thread may still be writing.
        weakref.finalize(self, heap.release, self._arenas[:, heap.ARENA_ADDRESS]).atexit = False

    def before_feed(self) -> None:
        if self._memory is None:
            self._start(self._table.first_bits)

    def after_feed(self, start: int) -> None:
        for tally, _ in self._owned:
            tally.after_feed(start)
        if self._size() > self._gatherer.limit_bytes:
            self._set_aside()

    def error(self) -> BaseException | None:
        return self._errors.pop() if self._errors else None

    def drain(self) -> Keyed:
        self._set_aside()
        return self._gatherer.take()

    def _start(self, bits: int) -> None:
        table, state = self._table, self._state
        sizes = table.entry_slots << table.most_bits, table.listed_slots * self._dictionary.capacity
        self._memory = frame.growing(sizes[0]), frame.growing(sizes[1])
        state[TABLE], state[LIST] = map(frame.address_of, self._memory)
        state[HOST] = ctypes.c_int64.from_buffer(self._callback).value
        state[CREDIT] = self._gatherer.limit_bytes // _INSTALMENTS
        for slot, number in table.initial_state(bits).items():
            state[slot] = number
        for tally, _ in self._owned:
            tally.before_feed()

    def _size(self) -> int:
        count = int(self._state[COUNT])
        own = count * self._table.key_bytes + int(self._arenas[:, heap.ARENA_USED].sum())
        return own + sum(tally.size(count * cells) for tally, cells in self._owned)

    def _make_room(self) -> None:
        """The kernel has run out of credit, or else of numbers."""
        limit = self._gatherer.limit_bytes
        if self._state[CREDIT] < 0 and self._size() + limit // _INSTALMENTS <= limit:
            self._state[CREDIT] = limit // _INSTALMENTS
            return
        # The next filling will probably be as large, so it is spared the growing.
        bits = 64 - int(self._state[SHIFT])
        is_well_used = 2 * self._state[COUNT] >= self._table.room_in(bits)
        self._set_aside()
        self._start(bits if is_well_used else self._table.first_bits)

    def _set_aside(self) -> None:
        count = int(self._state[COUNT])
        if not count:
            return
        keys = self._take_keys(count)
        parts = tuple(tally.cut(count * cells) for tally, cells in self._owned)
        self._gatherer.add(Interned(count, keys, parts))

    def _take_keys(self, count: int) -> Columns:
        assert self._memory is not None
        table = self._table
        listed, self._memory = self._memory[1][: count * table.listed_slots].reshape(count, -1), None
        types = enumerate(self._dictionary.types)
        columns = [frame.column(listed[:, place], type).copy() for place, type in types]
        for number, place in enumerate(self._dictionary.texts):
            columns[place] = heap.take_texts(self._arenas[number])
            columns[place + 1] = np.diff(listed[:, table.words + 1 + number], append=len(columns[place]))
        heap.release(self._arenas[:, heap.ARENA_ADDRESS])
        self._state.fill(0)
        return tuple(columns)


def _answers(method: weakref.WeakMethod[Callable[[], None]], errors: list[BaseException]) -> Iterator[int]:
    """The statuses for a kernel that calls on the host.

    A pending Ctrl-C is raised by the first instruction that Python runs, and ctypes would swallow it. In a
    function that comes before any `try`; a generator resumes inside one.
    """
    try:
        while True:
            yield frame.Status.DONE
            _call(method)
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    yield frame.Status.HOST_FAILED


def _call(method: weakref.WeakMethod[Callable[[], None]]) -> None:
    bound = method()
    assert bound is not None
    bound()
