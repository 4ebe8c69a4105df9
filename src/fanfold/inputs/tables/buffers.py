"""Arrow's arrays as NumPy arrays: views where the layouts agree, and otherwise the least conversion."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fanfold.compiler.addresses import padded
from fanfold.inputs.tables.protocol import Array, DataType

_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}
_MILLISECONDS_A_DAY = 86_400_000
_EXACT_DIGITS, _EXACT_POWER = 15, 22  # a float64 holds integers of so many digits, and so high a power of 10


def is_number(type: DataType) -> bool:
    return bool(pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type))


def is_str(type: DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def is_text(type: DataType) -> bool:
    is_bytes = type in (pa.binary(), pa.large_binary(), pa.binary_view())
    return is_str(type) or is_bytes or bool(pa.types.is_fixed_size_binary(type))


def is_list(type: DataType) -> bool:
    if pa.types.is_map(type):
        return True
    return isinstance(
        type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def holds_numbers(type: DataType) -> bool:
    """Whether it is a list that can be seen as an array."""
    return is_list(type) and (is_number(type.field(0).type) or type.field(0).type == pa.bool_())


def whole(array: Array) -> Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def decoded(array: Array) -> Array:
    """Without an extension type or an encoding, unless that is a dictionary of texts."""
    type = array.type
    if isinstance(type, pa.BaseExtensionType):
        return decoded(array.storage)
    if pa.types.is_run_end_encoded(type):
        import pyarrow.compute as pc

        return decoded(pc.run_end_decode(array))
    if pa.types.is_dictionary(type) and not is_text(type.value_type):
        return decoded(array.dictionary_decode())
    return array


def fixed(array: Array, dtype: Any, each: int = 1, extra: int = 0) -> NDArray[Any]:
    """Its second buffer, which has `each` numbers for every item. Those of a null mean nothing."""
    if not len(array):
        return np.zeros(extra, dtype)
    start = array.offset * each * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) * each + extra, start)


def text_bytes(buffer: Any, start: int = 0, stop: int | None = None) -> NDArray[np.uint8]:
    return padded(np.frombuffer(buffer or b"", np.uint8)[start:stop])


def _bits(array: Array, buffer: int) -> NDArray[np.bool_]:
    if not len(array):
        return np.zeros(0, np.bool_)
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(np.bool_)


def validity(array: Array) -> NDArray[np.bool_] | None:
    """None if there are no nulls."""
    if not array.null_count:
        return None
    return np.zeros(len(array), np.bool_) if array.type == pa.null() else _bits(array, 0)


def numbers(array: Array) -> NDArray[Any]:
    type = array.type
    if type == pa.bool_():
        return _bits(array, 1)
    if pa.types.is_decimal(type):
        return _decimals(array)
    letter = "f" if pa.types.is_floating(type) else "i" if pa.types.is_signed_integer(type) else "u"
    values = fixed(array, f"{letter}{type.byte_width}")
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _decimals(array: Array) -> NDArray[np.float64]:
    """One division of two exact floats is correctly rounded. So is Python's, of any two integers."""
    type = array.type
    count = max(type.byte_width // 8, 1)
    words = fixed(array, np.int32 if type.byte_width == 4 else np.int64, count).reshape(-1, count)
    low = words[:, 0]
    values: NDArray[np.float64] = np.divide(low, float(10 ** min(max(type.scale, 0), _EXACT_POWER)))
    if 0 <= type.scale <= _EXACT_POWER:
        if type.precision <= _EXACT_DIGITS:
            return values
        is_long = (low > 1 << 53) | (low < -(1 << 53))
        for word in range(1, count):
            is_long |= words[:, word] != low >> 63
    else:
        is_long = np.ones(len(array), np.bool_)
    above, below = 10 ** max(-type.scale, 0), 10 ** max(type.scale, 0)
    for row in np.flatnonzero(is_long).tolist():
        values[row] = int.from_bytes(words[row].tobytes(), "little", signed=True) * above / below
    return values


def days(array: Array) -> NDArray[np.int32]:
    if array.type == pa.date32():
        return fixed(array, np.int32)
    return np.asarray(fixed(array, np.int64) // _MILLISECONDS_A_DAY, np.int32)


def microseconds(array: Array) -> NDArray[np.int64]:
    """Of a timestamp, a time or a duration. Nanoseconds are rounded down."""
    ticks = fixed(array, f"i{array.type.byte_width}").astype(np.int64, copy=False)
    if array.type.unit == "ns":
        return ticks // 1000
    if array.type.unit == "us":
        return ticks
    most = (2**63 - 1) // _MICROSECONDS[array.type.unit]
    scaled = np.clip(ticks, -most, most)  # so that one that stands for "never" does not wrap into the past
    scaled *= _MICROSECONDS[array.type.unit]
    return scaled


def zone_offsets(array: Array) -> NDArray[np.int64]:
    """How many microseconds the clocks of a timestamp's zone were ahead of UTC."""
    if array.type.tz in ("UTC", "+00:00"):
        return np.zeros(len(array), np.int64)
    import pyarrow.compute as pc

    return microseconds(pc.local_timestamp(array)) - microseconds(array)


def list_parts(array: Array) -> tuple[NDArray[Any], Array]:
    """Where each list starts and the last ends, and the items from the first of those offsets on."""
    type = array.type
    if isinstance(type, pa.FixedSizeListType):
        items = array.values.slice(array.offset * type.list_size, len(array) * type.list_size)
        return np.arange(len(array) + 1) * type.list_size, items
    if isinstance(type, pa.ListViewType | pa.LargeListViewType):
        sizes = numbers(array.sizes) * (True if (valid := validity(array)) is None else valid)
        return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]), array.flatten()
    offsets = fixed(array, np.int64 if isinstance(type, pa.LargeListType) else np.int32, extra=1)
    return offsets, array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))


def has_null_items(array: Array) -> bool:
    """Whether any list of numbers in it, at any depth, holds a null."""
    if isinstance(array, pa.ChunkedArray):
        return any(map(has_null_items, array.chunks))
    if not array.type.num_fields and not isinstance(array.type, pa.BaseExtensionType):
        return False
    array = decoded(array)
    if holds_numbers(array.type):
        return bool(array.values.null_count and array.flatten().null_count)
    if is_list(array.type):
        return has_null_items(list_parts(array)[1])
    return pa.types.is_struct(array.type) and any(map(has_null_items, array.flatten()))
