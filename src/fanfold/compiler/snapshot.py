"""What `ff.const` returns, and how a device can tell that an array is part of one."""

import math
import operator
import reprlib
import weakref
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.structs import dataclass

_unchanging: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A value that never changes. Its numbers fold into the kernel; its arrays are read-only copies."""

    value: Any
    _stand_ins: dict[object, Any] = field(default_factory=dict, repr=False)

    def converted(self, convert: Callable[[Any], Any]) -> Any:
        """The value's stand-in, such as a lookup table, which need only be made once."""
        if convert not in self._stand_ins:
            self._stand_ins[convert] = convert(self.value)
        return self._stand_ins[convert]

    def __repr__(self) -> str:
        return f"ff.const({reprlib.repr(self.value)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.value,)


class NumberSnapshot(Snapshot):
    """Acts as its number, for a plain Python mapper that finds it in a global or an attribute."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        return getattr(ufunc, method)(*map(bare, operands), **keywords)


def bare(value: Any) -> Any:
    return value.value if isinstance(value, NumberSnapshot) else value


def _forward(name: str, function: Callable[..., Any], *, reflected: bool = False) -> None:
    def method(*operands: Any) -> Any:
        return function(*map(bare, operands[::-1] if reflected else operands))

    setattr(NumberSnapshot, f"__{name}__", method)


_ARITHMETIC = (
    operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, divmod, pow,
    operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor,
)  # fmt: skip
_OTHERS = (
    operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.neg, operator.pos,
    operator.invert, operator.index, abs, bool, int, float, hash, str, format, round,
    math.floor, math.ceil, math.trunc,
)  # fmt: skip
for _function in (*_ARITHMETIC, *_OTHERS):
    _forward(_function.__name__.strip("_"), _function)
for _function in _ARITHMETIC:
    _forward(f"r{_function.__name__.strip('_')}", _function, reflected=True)


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that this one is a view of, or else itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def unchanging(array: NDArray[Any]) -> NDArray[Any]:
    """Promise that the array's memory stays as it is for as long as it lives, so that devices may keep it."""
    owner = owner_of(array)
    _unchanging[id(owner)] = owner
    return array


def is_unchanging(array: NDArray[Any]) -> bool:
    return id(owner_of(array)) in _unchanging
