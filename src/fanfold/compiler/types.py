"""The IR's scalar types, and the layouts of the values that mappers emit."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

import numpy as np

from fanfold.structs import dataclass

Number: TypeAlias = bool | int | float


class Type(enum.Enum):
    """A machine type. Its values are held as Python numbers that the type can represent exactly."""

    BOOL = "bool"
    I8 = "int8"
    I16 = "int16"
    I32 = "int32"
    I64 = "int64"
    U8 = "uint8"
    U16 = "uint16"
    U32 = "uint32"
    U64 = "uint64"
    F32 = "float32"
    F64 = "float64"

    def __init__(self, numpy_name: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(numpy_name)
        self.bits: int = 8 * self.dtype.itemsize
        self.is_float: bool = self.dtype.kind == "f"
        self.is_integer: bool = self.dtype.kind in "iu"
        self.is_signed: bool = self.dtype.kind == "i"
        # The least and greatest value of an integer or bool type.
        self.low: int = -(1 << self.bits - 1) if self.is_signed else 0
        self.high: int = 1 if self.dtype.kind == "b" else self.low + (1 << self.bits) - 1

    __hash__ = object.__hash__  # Enum's own is written in Python, and types key hot dictionaries

    def __str__(self) -> str:
        return self.name.lower()


_BY_KIND_AND_SIZE = {(type.dtype.kind, type.dtype.itemsize): type for type in Type}


def type_of_dtype(dtype: np.dtype[Any]) -> Type | None:
    """The type with this dtype's values, whatever its byte order; None if there is none."""
    return _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))


def integer_type(bits: int, *, signed: bool) -> Type:
    return _BY_KIND_AND_SIZE["i" if signed else "u", bits // 8]


@dataclass(frozen=True)
class ScalarLayout:
    """A NumPy scalar or, if weak, a Python bool, int or float."""

    type: Type
    weak: bool


@dataclass(frozen=True)
class TextLayout:
    """`bytes`, or `str` as UTF-8. In the IR it is two i64 values: an address, then a length in bytes."""

    cls: type


@dataclass(frozen=True)
class StandInLayout:
    """An object such as a date. `cls` is its `intrinsics.StandIn`, and `items` are that class's fields."""

    items: tuple[Layout, ...]
    cls: type


@dataclass(frozen=True)
class ArrayLayout:
    type: Type
    shape: tuple[int, ...]


@dataclass(frozen=True)
class TupleLayout:
    """A tuple, a NamedTuple or a list: `cls` says which."""

    items: tuple[Layout, ...]
    cls: type = tuple


@dataclass(frozen=True)
class DictLayout:
    keys: tuple[Any, ...]
    items: tuple[Layout, ...]


# A value's columns are its scalars and texts, depth first, with arrays in C order.
Layout: TypeAlias = ScalarLayout | TextLayout | StandInLayout | ArrayLayout | TupleLayout | DictLayout
