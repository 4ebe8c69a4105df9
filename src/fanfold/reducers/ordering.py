"""Numbers as signed integer words of the same order, which is what `ir.Least` compares."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.types import Number, Type

_I32_LOW, _I32_HIGH = np.int32(Type.I32.low), np.int32(Type.I32.high)
_I64_LOW, _I64_HIGH = np.int64(Type.I64.low), np.int64(Type.I64.high)


def is_float(number: Any) -> bool:
    return isinstance(number, (float, np.float32, np.float64))


def as_numpy(number: Any) -> Any:
    """Kernel language: a number as the NumPy scalar that holds it. For a Python int that may be np.uint64."""
    return number if isinstance(number, np.generic) else np.array([number])[0]


def word_of(number: Any, descending: bool = False) -> Any:
    """Kernel language: an np.int32 or np.int64 that sorts as the number does. NaN comes before all."""
    number = as_numpy(number)
    word: Any
    if isinstance(number, np.float32):
        bits = number.view(np.int32)
        word = bits ^ ((bits >> 31) & _I32_HIGH)
        return _I32_LOW if number != number else ~word if descending else word
    if isinstance(number, np.float64):
        wide_bits = number.view(np.int64)
        word = wide_bits ^ ((wide_bits >> 63) & _I64_HIGH)
        return _I64_LOW if number != number else ~word if descending else word
    if isinstance(number, np.uint64):
        word = number.view(np.int64) ^ _I64_LOW
    elif isinstance(number, np.uint32):
        word = number.view(np.int32) ^ _I32_LOW
    else:
        word = number if isinstance(number, np.int64) else np.int32(number)
    return ~word if descending else word


def number_of(word: Any, example: Any, descending: bool = False) -> Any:
    """Kernel language: undoes `word_of`, for an np.int64 word and a number of the example's type."""
    cls = type(example)
    word = ~word if descending else word
    if isinstance(example, np.float32):
        narrow = (word ^ ((word >> 63) & _I32_HIGH)).astype(np.int32).view(np.float32)
        return cls(math.nan) if narrow != narrow else narrow
    if isinstance(example, (float, np.float64)):
        number = (word ^ ((word >> 63) & _I64_HIGH)).view(np.float64)
        return cls(math.nan if number != number else number)
    if isinstance(as_numpy(example), np.uint64):
        return cls((word ^ _I64_LOW).view(np.uint64))
    if isinstance(example, np.uint32):
        return (word ^ _I32_LOW).astype(np.uint32)
    return cls(word)


def python_number_of(word: int, type: Type, descending: bool = False) -> Number:
    """Undoes `word_of` for one word, sooner than NumPy could."""
    word = ~word if descending else word
    word_type = Type.I64 if type.bits == 64 else Type.I32
    if type.is_float:
        bits = (word ^ word_type.high if word < 0 else word).to_bytes(type.bits // 8, "little", signed=True)
        number: float = struct.unpack(f"<{type.dtype.char}", bits)[0]
        return math.nan if number != number else number
    if type in (Type.U32, Type.U64):
        return word - word_type.low
    return bool(word) if type is Type.BOOL else word


def numbers_of(words: NDArray[np.int64], type: Type, descending: bool = False) -> NDArray[Any]:
    """Undoes `word_of` for an array of words."""
    words = ~words if descending else words
    word_type = Type.I64 if type.bits == 64 else Type.I32
    if type.is_float:
        numbers = (words ^ ((words >> 63) & word_type.high)).astype(word_type.dtype).view(type.dtype)
        numbers[np.isnan(numbers)] = math.nan
        return numbers
    if type in (Type.U32, Type.U64):
        words = words ^ word_type.low
    return words.astype(type.dtype)
