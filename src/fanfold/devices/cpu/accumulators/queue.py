"""Keys and values waiting in a ring to be added to a keyed sum.

Added apart from the gangs that made them, neither waits on the other's latency. A few are added whenever a
few have come, so reading the input overlaps with work on the table. For a large table the adding lags
behind, and each cell is fetched as its key arrives.
"""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Owner
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.errors import DeviceError

LENGTH = 512
# Entries are taken in multiples of this, or of twice it.
STEP = 8
# The entries that come between one taking and the next, unless a gang is wider. A table that is sure to
# stay in the cache has no fetches to spread out, so it gains by fewer calls.
_BATCH, _SMALL_TABLE_BATCH = 32, 128
# Enough to cover a miss in every cache, and in the page tables.
LAG = 256
# Enough for the stores of a gang to have finished.
_SHORT_LAG = 32
# A gang that straddles the ring's end writes past it, and that part is then moved to the start.
_WIDEST = 64
_CAPACITY = LENGTH + _WIDEST
MOST_TAKEN = LAG + _BATCH + _WIDEST + 2 * STEP
# What adds nothing goes to one of these cells before the first key, which saves a branch.
SPARE_CELLS = 8

# The slots of the state. Those from OWN up to KEYS are the accumulator's to use.
TABLE, _HEAD, _TAIL, OWN, KEYS = 0, 1, 2, 3, 16
VALUES = KEYS + _CAPACITY // 2


def slots_for(type: Type) -> int:
    return VALUES + _CAPACITY * type.bits // 64


def reserve(layout: frame.Layout, accumulator: ir.Sum, queues: int = 1) -> int:
    if accumulator.keys is not None and accumulator.keys > Type.I32.high:
        raise DeviceError(
            f"{accumulator.keys} keys are too many for a dense table of {accumulator.type} sums"
        )
    return layout.reserve(queues * slots_for(accumulator.type))


def pitch(keys: int) -> int:
    """An odd number of cache lines, so that a key's digits do not compete for one set of the cache."""
    return (-(-(keys + SPARE_CELLS) // 8) | 1) * 8


def keys_in_use(routine: Routine, keys: int, owner: Owner | None) -> Word:
    return owner.keys_in_use(routine.frame) if owner else routine.code.constant("i64", keys)


def put_values(gang: Gang, slot: int, own_slot: int, values: Word) -> None:
    """In the state at `own_slot`, for the keys that will next be pushed at `slot`."""
    memory = gang.routine.frame
    tail = memory.slot(slot + _TAIL).load("i64")
    memory.slot(own_slot + VALUES).at(tail, values.element).store(gang.masked(values))


def push_keys(
    gang: Gang, slot: int, key: Word, wanted: Word | None = None, *, is_small: bool, factor: int = 1
) -> Word:
    """Whether it is now time to `take`. The keys are queued times `factor`."""
    state, keys = gang.routine.frame.slot(slot), key.resize("i32")
    tail = state.slot(_TAIL).load("i64")
    if (mask := gang.mask if wanted is None else gang.active(wanted)) is not None:
        keys = mask.select(keys, _spare_cells(gang.code, gang.width))
    state.slot(KEYS).at(tail, "i32").store((keys * factor).broadcast(gang.width))
    state.slot(_TAIL).store(after := tail + gang.width)
    batch = _SMALL_TABLE_BATCH if is_small else _BATCH
    return gang.code.constant("i1", True) if gang.width >= batch else (after & batch - 1).lt(gang.width)


def take(
    states: Sequence[Word], type: Type, lags: Word, is_last: Word, step: int = STEP
) -> tuple[Word, Word]:
    """The range of positions to add, not yet `wrapped`, for sums that share the first one's keys."""
    state, code = states[0], is_last.code
    keys, element = state.slot(KEYS), element_of(type)
    values = [] if type is Type.BOOL else [each.slot(VALUES) for each in states]
    tail, kept = (
        code.holding(state.slot(_TAIL).load("i64")),
        code.holding(lags.select(code.constant("i64", LAG), _SHORT_LAG)),
    )
    with code.when(is_last, likely=False):
        keys.at(tail.get(), "i32").store(code.constant("i32", -SPARE_CELLS, step))
        for column in values:
            column.at(tail.get(), element).store(code.constant(element, 0, step))
        tail.set(tail.get() + (step - 1) & -step)
        state.slot(_TAIL).store(tail.get())
        kept.set(code.constant("i64", 0))
    with code.when(tail.get().gt(LENGTH - 1), likely=False):
        state.slot(_TAIL).store(tail.get() - LENGTH)
        with code.counting(tail.get() - LENGTH, STEP) as index:
            for column, each in (keys, "i32"), *((column, element) for column in values):
                column.at(index, each).store(column.at(index + LENGTH, each).load(each, STEP))
    head = state.slot(_HEAD).load("i64")
    stop = head + ((wrapped(tail.get() - head) - kept.get()).intrinsic("smax", 0) & -step)
    state.slot(_HEAD).store(wrapped(stop))
    return head, stop


def wrapped(position: Word) -> Word:
    return position & LENGTH - 1


def keys_at(state: Word, position: Word) -> Word:
    """The address of a step's keys."""
    return state.slot(KEYS).at(wrapped(position), "i32")


def key_in(keys: Word, lane: Word | int) -> Word:
    return keys.at(lane, "i32").load("i32").resize("i64")


def values_at(state: Word, position: Word, type: Type) -> Word:
    return state.slot(VALUES).at(wrapped(position), element_of(type))


def _spare_cells(code: Function, lanes: int) -> Word:
    return code.sequence("i32", [lane % SPARE_CELLS - SPARE_CELLS for lane in range(lanes)])
