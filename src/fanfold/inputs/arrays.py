"""NumPy arrays, and whatever can be seen as one, walked along the first axis without a copy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import at
from fanfold.compiler.memmaps import whole
from fanfold.compiler.types import type_of_dtype
from fanfold.dlpack import is_on_gpu, to_host
from fanfold.errors import ArgumentError
from fanfold.inputs.missing import refuse_masked, refuse_nulls
from fanfold.structs import dataclass


@dataclass(eq=False)  # not frozen, which would slow every brief job
class Elements:
    """The elements, rows or structured records of an array; in plain Python, the items of any sequence."""

    array: Any

    @property
    def types(self) -> tuple[str, ...]:
        if not isinstance(self.array, np.ndarray):
            return ("object",)
        name = _dtype_name(self.array.dtype)
        return (name if self.array.ndim == 1 else f"{name}{list(self.array.shape[1:])}",)

    @property
    def length(self) -> int:
        return len(self.array)

    def record(self, position: int) -> tuple[Any, ...]:
        return (at(self.array, position),)


def _dtype_name(dtype: np.dtype[Any]) -> str:
    """It leaves out byte order and padding, which make no difference to a mapper."""
    if dtype.subdtype is not None:
        return f"{_dtype_name(dtype.base)}{list(dtype.shape)}"
    if dtype.names is not None:
        return f"record({', '.join(f'{name}: {_dtype_name(dtype[name])}' for name in dtype.names)})"
    return dtype.type.__name__ if dtype.kind in "SUO" else dtype.name


def array_source(array: NDArray[Any], *, compiled: bool) -> Elements:
    if array.ndim == 0:
        raise ArgumentError("a 0-d array has no records. Pass a single value in params.")
    if not compiled:
        view = with_attributes(array.view())
        view.flags.writeable = False
        return Elements(view)
    if type_of_dtype(array.dtype) is None and array.dtype.names is None:
        raise ArgumentError(
            f"unsupported dtype {array.dtype}: a compiled job reads bool, integer, float32, float64 and "
            'structured arrays. Convert the input with astype() or view(), or run with on="python".'
        )
    return Elements(array)


def as_array(value: Any) -> NDArray[Any] | None:
    """A plain array over the value's memory, where it allows that; None if it is nothing like an array."""
    if type(value) is np.ndarray:
        return value
    if is_on_gpu(value):
        return to_host(value)
    if hasattr(value, "__array__"):
        refuse_nulls(value)
    try:
        array = _export(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"cannot read this {type(value).__name__} as a NumPy array: {error}") from error
    if array is None:
        return None
    refuse_masked(array)
    return np.asarray(whole(array) if isinstance(array, np.memmap) else array)


def _export(value: Any) -> Any:
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asanyarray(value)
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    try:
        buffer = memoryview(value)
    except TypeError:
        return None
    return np.asarray(buffer)


class _Record(np.void):  # type: ignore[misc]
    """A structured record whose fields are attributes, even those that share a name with a method."""

    def __getattribute__(self, name: str) -> Any:
        if name in (super().__getattribute__("dtype").names or ()):
            return self[name]
        return super().__getattribute__(name)


def with_attributes(array: NDArray[Any]) -> NDArray[Any]:
    """A view in which `array[i].price` works in plain Python, as it does in compiled code."""
    if array.dtype.names is None:
        return array
    return array.view(_record_dtype(array.dtype))


def _record_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.subdtype is not None:
        return np.dtype((_record_dtype(dtype.base), dtype.shape))
    if dtype.names is None or dtype.fields is None:
        return dtype
    fields: Any = {
        "names": dtype.names,
        "formats": [_record_dtype(dtype[name]) for name in dtype.names],
        "offsets": [dtype.fields[name][1] for name in dtype.names],
        "itemsize": dtype.itemsize,
    }
    return np.dtype((_Record, fields))
