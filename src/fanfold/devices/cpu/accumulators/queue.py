"""Keys and values waiting to be added to a keyed sum.

Added apart from the gangs that made them, neither waits on the other's latency, and a large table's cells
can be fetched ahead.
"""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu import frame
from fanfold.devices.cpu.accumulators.tally import Owner
from fanfold.devices.cpu.codegen.function import Function
from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word, element_of
from fanfold.errors import DeviceError

_LENGTH = 256
# Room for one gang too many, for padding, and for looking ahead.
CAPACITY = _LENGTH + 128
# The queue is padded to a multiple of this.
STEP = 8
AHEAD = 32
# What adds nothing goes to one of these cells before the first key, which saves a branch.
SPARE_CELLS = 8

# The slots of the state. Those from OWN up to KEYS are the accumulator's to use.
TABLE, _QUEUED, OWN, KEYS = 0, 1, 2, 16
VALUES = KEYS + CAPACITY // 2


def slots_for(type: Type) -> int:
    return VALUES + CAPACITY * type.bits // 64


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
    queued = memory.slot(slot + _QUEUED).load("i64")
    memory.slot(own_slot + VALUES).at(queued, values.element).store(gang.masked(values))


def push_keys(gang: Gang, slot: int, key: Word, wanted: Word | None = None) -> Word:
    """Whether the queue is now full."""
    state, keys = gang.routine.frame.slot(slot), key.resize("i32")
    queued = state.slot(_QUEUED).load("i64")
    if (mask := gang.mask if wanted is None else gang.active(wanted)) is not None:
        keys = mask.select(keys, _spare_cells(gang.code, gang.width))
    state.slot(KEYS).at(queued, "i32").store(keys.broadcast(gang.width))
    state.slot(_QUEUED).store(queued + gang.width)
    return queued.gt(_LENGTH - 1 - gang.width)


def close(state: Word, type: Type) -> Word:
    """Pads the queue and marks it empty. Gives its length."""
    code, queued = state.code, state.slot(_QUEUED).load("i64")
    state.slot(_QUEUED).store(queued.like(0))
    state.slot(KEYS).at(queued, "i32").store(_spare_cells(code, STEP))
    if type is not Type.BOOL:
        pad_values(state, queued, type)
    return queued


def pad_values(state: Word, queued: Word, type: Type) -> None:
    state.slot(VALUES).at(queued, element_of(type)).store(state.code.constant(element_of(type), 0, STEP))


def key_at(state: Word, index: Word) -> Word:
    return state.slot(KEYS).at(index, "i32").load("i32").resize("i64")


def _spare_cells(code: Function, lanes: int) -> Word:
    return code.sequence("i32", [lane % SPARE_CELLS - SPARE_CELLS for lane in range(lanes)])
