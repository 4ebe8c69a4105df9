"""What the library may use beyond the users' kernel language.

The front end compiles calls to these specially. Their bodies are their meaning in plain Python.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn, TypeVar

import numpy as np

from fanfold.compiler.operations import fused_multiply_add
from fanfold.compiler.snapshot import bare
from fanfold.compiler.types import Type

T = TypeVar("T")


def compiled_only() -> NoReturn:
    """The body of a function that has no meaning in plain Python."""
    raise NotImplementedError("this function exists in compiled code only")


def host_only(method: T) -> T:
    """Marks a special method of a NamedTuple that compiled code passes over, to use the tuple's own."""
    method.is_host_only = True  # type: ignore[attr-defined]
    return method


def static(value: T) -> T:
    """A value that must be known while compiling. A run-time argument joins the kernel's identity."""
    return value


def is_constant(number: Any) -> bool:
    """Whether a number is known while compiling, for choosing between ways that give the same result."""
    return True


def rarely(condition: Any) -> bool:
    """`if rarely(...)` marks a branch that few records take, to be kept out of the hot code."""
    return bool(condition)


def call_apart(function: Callable[..., Any], classes: tuple[Any, ...], *numbers: Any) -> Any:
    """`function(*numbers)` as an `ir.Subroutine`. It gives NumPy scalars of these classes."""
    return function(*numbers)


def bounded(x: T, limit: float) -> T:
    """A float that is NaN or within a constant limit of zero wherever it matters. Beyond, it is unspecified.

    It costs a processor nothing, and lets hardware that is built for the range be smaller.
    """
    return x


def at(array: Any, index: Any) -> Any:
    """array[index], for an index that is known to be in bounds and not negative."""
    return array[index]


def walkable(iterable: Any) -> Any:
    """A generator of its items, or the thing itself if it is walked by index."""
    return iterable


def detached(iterable: Any) -> Any:
    """Its items as they are now, for any number of passes. What cannot change is not copied."""
    return tuple(iterable)


def writable_copy(array: Any, dtype: Any) -> Any:
    """`astype`, but a vector whose length only the record decides goes to memory, as a list would."""
    return array.astype(dtype)


def once_per_call(function: Callable[[Any], Any], array: Any) -> Any:
    """`function(array)`, run as plain Python before the job. None unless that is a whole param or global.

    The function gives an array, and does not raise.
    """
    return function(array)


def truncate(x: Any, integer_type: Callable[[int], T]) -> T:
    """A float rounded toward zero, with no check. The result is unspecified if the type cannot hold it."""
    try:
        return integer_type(int(x))
    except (OverflowError, ValueError):
        return integer_type(0)


def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once: in float32 if NumPy's promotion of the three gives that."""
    cls = type(a * 0 + b * 0 + c * 0)
    if cls is np.float32:
        return cls(fused_multiply_add(Type.F32, float(cls(a)), float(cls(b)), float(cls(c))))
    return cls(fused_multiply_add(Type.F64, float(a), float(b), float(c)))


def leading_zeros(integer: Any) -> Any:
    """The zero bits above the highest one bit of a NumPy integer, in that integer's type."""
    bits = 8 * integer.itemsize
    return type(integer)(bits - (int(integer) % (1 << bits)).bit_length())


def columns(value: Any) -> tuple[Any, ...]:
    """The scalars and texts of nested tuples, lists, dicts, stand-ins and small arrays, depth first."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple | list | np.ndarray):
        return tuple(column for item in value for column in columns(item))
    return (value,)


def tabulate(shape: tuple[int, ...], element: Callable[..., Any]) -> Any:
    """A new array of `element(*indexes)`, called in C order; just the element if there are no axes."""
    return np.array([element(*indexes) for indexes in np.ndindex(*shape)]).reshape(shape)[()]


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """A function of numbers, broadcast over any arrays among the operands. Numbers reach it unchanged."""
    shape = np.broadcast_shapes(*map(np.shape, operands))
    parts = [np.broadcast_to(operand, shape) if np.ndim(operand) else operand for operand in operands]
    return tabulate(
        shape, lambda *place: function(*(part[place] if np.ndim(part) else part for part in parts))
    )


def trailing_zeros(integer: Any) -> Any:
    """The zero bits below the lowest one bit of a NumPy integer, in that integer's type."""
    bits = int(integer) | 1 << 8 * integer.itemsize
    return type(integer)((bits & -bits).bit_length() - 1)


class StandIn:
    """The base of frozen dataclasses that play another class in compiled code, as a view plays `bytes`.

    To the mapper, an instance is of the class `stands_for`. Its special methods give it Python's operators,
    and `__unpack__(count)` and `__unpack_starred__(before, after)` may give the values of an unpacking.
    It is a value: it joins field by field.
    """

    stands_for: ClassVar[type]


class Converted(NamedTuple):
    """The key in the overloads of a function that turns a `cls`, or a subclass, into its stand-in.

    It runs as plain Python at every call, and returns its argument if that needs no stand-in.
    """

    cls: type | str  # or its module and name, to save importing it


class Foreign(NamedTuple):
    """The key in the overloads of a function of a package that only the user imports."""

    module: str
    name: str

    def find(self) -> object:
        return getattr(sys.modules.get(self.module), self.name, None)


class FloatFunction:
    """Decorates a function of NumPy floats, all float32 or all float64, to take any numbers and arrays.

    Arguments are promoted as in NumPy 2, with integers as float64, and arrays are broadcast. The result
    is a Python float if every argument is a Python number. `scalar` is the undecorated function.
    """

    def __init__(self, scalar: Callable[..., Any]) -> None:
        self.scalar = scalar
        functools.update_wrapper(self, scalar)

    def __call__(self, *arguments: Any) -> Any:
        arguments = tuple(map(bare, arguments))
        arguments = tuple(np.array(x) if isinstance(x, list | tuple) else x for x in arguments)
        cls = np.float32 if np.result_type(*arguments) == np.float32 else np.float64
        with np.errstate(all="ignore"):
            if any(isinstance(x, np.ndarray) for x in arguments):
                elements = np.broadcast(*arguments, 0)
                results = [self.scalar(*map(cls, element[:-1])) for element in elements]
                return np.array(results, cls).reshape(elements.shape)[()]
            result = self.scalar(*map(cls, arguments))
        return cls(result) if any(isinstance(x, np.generic) for x in arguments) else float(result)

    def __reduce__(self) -> str:
        return self.scalar.__qualname__

    def __repr__(self) -> str:
        return f"<fanfold function {self.scalar.__name__}>"
