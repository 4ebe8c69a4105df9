"""Loads and stores."""

from __future__ import annotations

from collections.abc import Callable

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen.gang import Gang, Routine, Storage, from_memory, to_memory
from fanfold.devices.cpu.codegen.lines import Line
from fanfold.devices.cpu.codegen.permutes import look_in_registers
from fanfold.devices.cpu.codegen.remarks import Cost
from fanfold.devices.cpu.codegen.sieve import sift
from fanfold.devices.cpu.codegen.strips import Strip
from fanfold.devices.cpu.codegen.text import (
    SHUFFLED_BYTES,
    SMALLEST_PAGE,
    load_at,
    load_overlapping,
    load_scattered,
    pointer_to,
)
from fanfold.devices.cpu.codegen.words import BITS, Word, stored_element
from fanfold.devices.cpu.frame import CACHE_LINE

# Up to this many elements apart, loading all between the lanes and shuffling beats loading each lane.
_SHUFFLED_STRIDE = 4
_LONGEST_STRIDE = 1 << 40
_PREFETCH_BYTES = 1024
_STAGGER_BYTES = 4096
_MOST_STREAMS = 16
_BYTES_IN_FLIGHT = 8192  # for all arrays together, on a core that is quick enough to have AVX-512

_Memory = ir.Array | ir.Table | ir.Local


def allocate(routine: Routine, local: ir.Local, lanes: int) -> Storage:
    """A spare element at the end takes the stores of inactive lanes."""
    size = (local.size + 1) * lanes * local.type.bits // 8
    return Storage(routine.layout.reserve_bytes(size + _padding(local)), lanes)


def _padding(buffer: ir.Table | ir.Local) -> int:
    return ir.TEXT_PADDING if buffer.type is Type.U8 else 0


def run_load(gang: Gang, load: ir.Load) -> None:
    buffer = load.buffer
    if strip := gang.routine.strips.get(load.result):
        gang.words[load.result] = _describe_strip(gang, load, strip)
        return
    if isinstance(buffer, ir.Sieve):
        gang.words[load.result] = sift(gang, buffer, load.index)
        return
    if isinstance(buffer, ir.AddressOf):
        start, unit = _addressing(gang, buffer.target)
        assert unit == 1, "text is contiguous"
        word = start.cast("ptrtoint", "i64") + gang.word(load.index).resize("i64")
    elif isinstance(buffer, ir.Bytes | ir.Matches):
        word = _load_text(gang, buffer, load.index)
    elif isinstance(buffer, ir.Local) and gang.width > 1 and gang.storage[buffer].lane is None:
        word = _load_own_lanes(gang, buffer, load.index)
    else:
        word = _load_shared(gang, buffer, load.index)
    if isinstance(buffer, ir.Array) and buffer.swapped and word.bits > 8:
        word = word.bitcast(f"i{word.bits}").intrinsic("bswap").bitcast(word.element)
    gang.words[load.result] = from_memory(word, buffer.type)


def _describe_strip(gang: Gang, load: ir.Load, strip: Strip) -> Word:
    buffer = load.buffer
    assert isinstance(buffer, ir.Array | ir.Local)
    start, unit = _addressing(gang, buffer)
    if load.result is not strip.results[0]:
        return gang.code.constant("i64", strip.step * unit)
    address = start.cast("ptrtoint", "i64") + gang.word(load.index).resize("i64") * unit
    if isinstance(buffer, ir.Local) and gang.width > 1 and gang.storage[buffer].lane is None:
        address += gang.code.sequence("i64", range(gang.width)) * (buffer.type.bits // 8)
    return address


def run_store(gang: Gang, store: ir.Store) -> None:
    local, index = store.buffer, gang.word(store.index)
    word = to_memory(gang.word(store.value), local.type)
    if gang.width == 1:
        address, unit = _addressing(gang, local)
        address.at(index.resize("i64") * unit).store(word)
    elif gang.storage[local].lane is not None:
        _store_shared(gang, store, word.broadcast(gang.width))
    elif not index.lanes:
        address = _row(gang, local, index)
        word = word.broadcast(gang.width)
        address.store(gang.masked(word, address.load(word.element, gang.width)) if gang.diverged else word)
    else:
        target, read = _scattered(gang, store), gang.by_lane(word)
        for lane in range(gang.width):
            target(lane).store(read(lane))


def run_exchange(gang: Gang, load: ir.Load, store: ir.Store) -> None:
    local = store.buffer
    if not gang.word(store.index).lanes or gang.storage[local].lane is not None:
        run_load(gang, load)
        run_store(gang, store)
        return
    target, read = _scattered(gang, store), gang.by_lane(to_memory(gang.word(store.value), local.type))
    old = gang.code.poison(stored_element(local.type), gang.width)
    for lane in range(gang.width):
        address = target(lane)
        old = old.with_lane(lane, address.load(old.element))
        address.store(read(lane))
    gang.words[load.result] = from_memory(old, local.type)


def _scattered(gang: Gang, store: ir.Store) -> Callable[[int], Word]:
    gang.routine.remarks.note(Cost.SCATTER)
    local, index = store.buffer, gang.word(store.index)
    if gang.diverged or not _stays_inside(gang, store.index, local.size):
        index = gang.masked(index, local.size)
    return _lane_addresses(gang, local, index)


def _store_shared(gang: Gang, store: ir.Store, word: Word) -> None:
    """The lanes are steps of one record's loop, and each has an element to itself."""
    (start, unit), line = _addressing(gang, store.buffer), gang.line(store.index)

    def one_by_one() -> None:
        indexes, read = gang.by_lane(gang.word(store.index)), gang.by_lane(word)
        with gang.each_lane() as lane:
            start.at(indexes(lane).resize("i64") * unit).store(read(lane))

    if gang.mask is not None or line is None or line.stride.number != 1 or unit != word.bits // 8:
        return one_by_one()
    first = start.at(line.base.resize("i64") * unit)
    gang.code.either(line.holds, lambda: first.store(word), one_by_one, likely=True)


def element_address(gang: Gang, local: ir.Local, index: Word) -> Word:
    """For a gang of one."""
    address, unit = _addressing(gang, local)
    return address.at(index * unit)


def _row(gang: Gang, local: ir.Local, index: Word) -> Word:
    start = gang.routine.frame.slot(gang.storage[local].slot)
    return start.at(index.resize("i64") * gang.width, stored_element(local.type))


def _lane_addresses(gang: Gang, local: ir.Local, index: Word) -> Callable[[int], Word]:
    start, element = gang.routine.frame.slot(gang.storage[local].slot), stored_element(local.type)
    rows = gang.spill(index.resize("i32") * gang.width)
    return lambda lane: start.at(rows[lane].resize("i64", signed=False), element).at(lane, element)


def _stays_inside(gang: Gang, index: ir.Value, size: int) -> bool:
    return gang.limits.get(index, size) < size


def _load_own_lanes(gang: Gang, local: ir.Local, index: ir.Value) -> Word:
    word, element = gang.word(index), stored_element(local.type)
    if not word.lanes:
        return _row(gang, local, word).load(element, gang.width)
    safe = word if _stays_inside(gang, index, local.size) else gang.masked(word)
    return _assemble(gang, element, _lane_addresses(gang, local, safe))


def _assemble(gang: Gang, element: str, address: Callable[[int], Word], cost: Cost = Cost.GATHER) -> Word:
    """Scalar loads and inserts are no slower than a gather instruction, and on Zen they are faster."""
    gang.routine.remarks.note(cost)
    word = gang.code.poison(element, gang.width)
    for lane in range(gang.width):
        word = word.with_lane(lane, address(lane).load(element, aligned=False))
    return word


def _addressing(gang: Gang, buffer: _Memory) -> tuple[Word, int]:
    """The address of element 0, and the bytes from one element to the next."""
    routine, size = gang.routine, buffer.type.bits // 8
    match buffer:
        case ir.Array():
            return routine.arrays[buffer].address, buffer.unit
        case ir.Table():
            return Word(gang.code, "ptr", 0, _table_name(routine, buffer), invariant=True), size
        case ir.Local():
            place = gang.storage[buffer]
            column = 0 if place.lane is None else place.lane * size
            return routine.frame.slot(place.slot).at(column), size * place.lanes


def _table_name(routine: Routine, table: ir.Table) -> str:
    if table not in routine.tables:
        module = routine.code.module
        name = routine.tables[table] = f"@table.{len(module.globals)}"
        data = table.data.tobytes() + bytes(_padding(table)) or bytes(8)
        escaped = "\\" + data.hex("\\")
        module.globals[name] = f'{name} = private constant [{len(data)} x i8] c"{escaped}", align 64'
    return routine.tables[table]


def _bounds(gang: Gang, buffer: _Memory, unit: int) -> tuple[Word, Word]:
    if isinstance(buffer, ir.Array):
        words = gang.routine.arrays[buffer]
        return words.low, words.high
    size = buffer.size if isinstance(buffer, ir.Local) else buffer.data.size
    return gang.code.constant("i64", 0), gang.code.constant("i64", size * unit)


def _is_inside(gang: Gang, buffer: _Memory, offset: Word, size: int) -> Word:
    low, high = _bounds(gang, buffer, _addressing(gang, buffer)[1])
    return (offset - low).lt((high - low - (size - 1)).intrinsic("smax", 0), signed=False)


def _load_text(gang: Gang, buffer: ir.Bytes | ir.Matches, address: ir.Value) -> Word:
    word, line = gang.word(address), gang.line(address)
    if not word.lanes:
        return load_at(buffer, word)

    def one_by_one() -> Word:
        return gang.lane_by_lane([address], buffer.type, lambda single: load_at(buffer, single.word(address)))

    if isinstance(buffer, ir.Matches) or line is None or not 0 < (line.stride.number or 0) <= CACHE_LINE:
        return load_scattered(gang, buffer, word)
    stride, quick = int(line.stride.number or 0), line.holds
    first, element, size = pointer_to(line.base), stored_element(buffer.type), buffer.type.bits // 8
    overlaps = stride == 1 < size
    if gang.mask is not None or overlaps:
        # Some lane is active, so all of its page can be read.
        reach = stride * (gang.width - 1) + (SHUFFLED_BYTES if overlaps else size)
        quick &= (line.base & (SMALLEST_PAGE - 1)).le(SMALLEST_PAGE - reach)

    def together() -> Word:
        if overlaps:
            return load_overlapping(first, element, gang.width)
        return _load_strided(gang, first, element, stride)

    return gang.code.choose(quick, together, one_by_one, likely=True)


def _load_shared(gang: Gang, buffer: _Memory, place: ir.Value) -> Word:
    """From memory that is not laid out by this gang's lanes."""
    index, element = gang.word(place), stored_element(buffer.type)
    start, unit = _addressing(gang, buffer)
    if not index.lanes:
        offset = index.resize("i64") * unit
        address = start.at(offset)
        if gang.code.in_prologue:  # where the checks that guard the load have not run
            address = _is_inside(gang, buffer, offset, BITS[element] // 8).select(address, gang.routine.frame)
        elif gang.in_search and isinstance(buffer, ir.Array):
            address.at(_STAGGER_BYTES).prefetch()
        return address.load(element, aligned=False)
    if (line := gang.line(place)) is not None:
        line = line.converted(place.type, Type.I64, gang.last_lane)
        return _load_line(gang, buffer, place, Line(line.base * unit, line.stride * unit, line.holds))
    if isinstance(buffer, ir.Table) and (permuted := look_in_registers(buffer, index)) is not None:
        return permuted
    if not (isinstance(buffer, ir.Table) and _stays_inside(gang, place, buffer.data.size)):
        index = gang.masked(index)
    indexes = gang.spill(index)
    return _assemble(gang, element, lambda lane: start.at(indexes[lane].resize("i64") * unit))


def _load_line(gang: Gang, buffer: _Memory, place: ir.Value, offsets: Line) -> Word:
    """Inactive lanes are loaded too, if they lie within the buffer."""
    code, width = gang.code, gang.width
    element = stored_element(buffer.type)
    size, stride = BITS[element] // 8, offsets.stride
    start = _addressing(gang, buffer)[0]
    quick = offsets.holds
    if gang.mask is not None and not offsets.is_flat:
        if stride.number is not None and abs(stride.number) < _LONGEST_STRIDE:
            reach = int(stride.number) * (width - 1)
            quick &= _is_inside(gang, buffer, offsets.base + min(reach, 0), abs(reach) + size)
        else:
            quick &= (stride + _LONGEST_STRIDE).lt(2 * _LONGEST_STRIDE, signed=False)
            for end in (offsets.base, offsets.base + stride * (width - 1)):
                quick &= _is_inside(gang, buffer, end, size)

    def together() -> Word:
        first = start.at(offsets.base)
        if stride.number is not None:
            if isinstance(buffer, ir.Array) and not gang.in_loop:
                _fetch_ahead(gang, (buffer, gang.rows.get(place)), first, int(stride.number))
            return _load_strided(gang, first, element, int(stride.number))
        return code.choose(
            stride.eq(size),
            lambda: first.load(element, width, aligned=False),
            lambda: _assemble(gang, element, lambda lane: first.at(stride * lane), Cost.STRIDE),
        )

    def one_by_one() -> Word:
        raw = Type.U8 if buffer.type is Type.BOOL else buffer.type
        return gang.lane_by_lane([place], raw, lambda single: _load_shared(single, buffer, place))

    return code.choose(quick, together, one_by_one, likely=True)


def _fetch_ahead(gang: Gang, row: tuple[ir.Array, ir.Value | None], first: Word, stride: int) -> None:
    """A busy gang has too few loads in flight for the processor's own prefetcher to keep memory busy."""
    if 0 < stride <= CACHE_LINE and row not in gang.streamed and len(gang.streamed) < _MOST_STREAMS:
        # Large arrays start alike within their pages. Fetching them out of step measures a tenth faster.
        is_odd = len(gang.streamed) % 2
        distance = _PREFETCH_BYTES + _STAGGER_BYTES * is_odd
        if gang.code.target.register_bits == 512:
            streams = max(len(gang.routine.arrays), len(gang.streamed) + 1)
            distance = max(_BYTES_IN_FLIGHT // streams, 2 * _PREFETCH_BYTES) + _PREFETCH_BYTES * is_odd
        gang.streamed.add(row)
        for offset in range(0, stride * gang.width, CACHE_LINE):
            first.at(distance + offset).prefetch()


def _load_strided(gang: Gang, first: Word, element: str, stride: int) -> Word:
    """Touches nothing before the lowest lane or after the highest."""
    width, size = gang.width, BITS[element] // 8
    step, remainder = divmod(abs(stride), size)
    if stride == 0:
        return first.load(element, aligned=False).broadcast(width)
    if remainder or step > _SHUFFLED_STRIDE:
        return _assemble(gang, element, lambda lane: first.at(lane * stride), Cost.STRIDE)
    if stride < 0:
        ascending = _load_strided(gang, first.at(stride * (width - 1)), element, -stride)
        return ascending.shuffle(range(width - 1, -1, -1))
    if step == 1:
        return first.load(element, width, aligned=False)
    # Two loads, the second drawn back so that it ends with the last lane.
    half, lanes = width // 2, width * step // 2
    lower = first.load(element, lanes, aligned=False)
    upper = first.at(half * stride - (step - 1) * size).load(element, lanes, aligned=False)
    return lower.shuffle([lane * step + (step - 1) * (lane >= half) for lane in range(width)], upper)
