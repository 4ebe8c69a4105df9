"""NumPy's conventions for `size=` and for parameters that are arrays, around a function that draws once."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fanfold.compiler.intrinsics import static

Size: TypeAlias = int | tuple[int, ...] | None


# Every draw passes through here, and the generators' arithmetic wraps on purpose.
@np.errstate(all="ignore")
def sample(draw: Callable[..., Any], parameters: tuple[Any, ...], size: Size, cls: type, weak: bool) -> Any:
    """One draw, as a Python number if `weak`, or an array of draws made in C order."""
    parameters = tuple([np.array(p) if isinstance(p, (list, tuple)) else p for p in parameters])
    shape = shape_of(parameters, size)
    if len(shape) == 0:
        value = draw(*parameters)
        return value.item() if weak else value
    values: np.ndarray = np.empty(shape, cls)
    _fill(values, draw, parameters)
    return values


def shape_of(parameters: tuple[Any, ...], size: Size) -> tuple[int, ...]:
    shape: tuple[int, ...] = ()
    for parameter in parameters:
        if isinstance(parameter, np.ndarray):
            shape = _broadcast(shape, tuple([static(length) for length in parameter.shape]))
    if size is None:
        return shape
    wanted = tuple([static(length) for length in (size if isinstance(size, (list, tuple)) else (size,))])
    if _broadcast(shape, wanted) != wanted:
        raise ValueError(f"size {wanted} is not compatible with parameters of shape {shape}")
    return wanted


def _broadcast(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    if len(left) == 0 or len(right) == 0:
        return left + right
    if left[-1] != right[-1] and left[-1] != 1 and right[-1] != 1:
        raise ValueError(f"shape mismatch: axes of {left[-1]} and {right[-1]} cannot be broadcast together")
    return (*_broadcast(left[:-1], right[:-1]), right[-1] if left[-1] == 1 else left[-1])


def _fill(values: np.ndarray, draw: Callable[..., Any], parameters: tuple[Any, ...]) -> None:
    for index in range(len(values)):
        row = tuple([_row(parameter, index, values.ndim) for parameter in parameters])
        if values.ndim == 1:
            values[index] = draw(*row)
        else:
            _fill(values[index], draw, row)


def _row(parameter: Any, index: int, ndim: int) -> Any:
    """What a parameter, broadcast to `ndim` axes, has at an index of the first."""
    if not isinstance(parameter, np.ndarray) or parameter.ndim < ndim:
        return parameter
    return parameter[0 if len(parameter) == 1 else index]
