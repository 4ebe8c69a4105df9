"""NumPy's functions that make, compare and run along series of numbers, in the kernel language."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, elementwise, static, tabulate, writable_copy
from fanfold.errors import CompileError
from fanfold.library.arrays import axis_first, axis_of, total_class
from fanfold.library.builtins import sort


def accumulating(ufunc: np.ufunc) -> Callable[..., Any]:
    """Plain Python: what stands in for `ufunc.accumulate`."""
    widens = ufunc in (np.add, np.multiply)

    def accumulate(array: Any, axis: int = 0) -> Any:
        a = np.asarray(array)
        return _run_along(ufunc, writable_copy(a, total_class(a, None) if static(widens) else a.dtype), axis)

    return accumulate


def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    return _run_along(np.multiply, writable_copy(a, total_class(a, dtype)), 0 if axis is None else axis)


def _run_along(ufunc: Any, results: Any, axis: int) -> Any:
    lines = axis_first(results, axis)
    for index in range(1, len(lines)):
        lines[index] = ufunc(lines[index - 1], lines[index])
    return results


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.asarray(a)
    if static(n) < 0:
        raise CompileError("np.diff() needs an order that is not negative")
    before = (slice(None),) * axis_of(a, axis)
    for _ in tuple(range(static(n))):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
    a = np.asarray(a)
    if weights is None:
        return a.mean(axis)
    weights = np.asarray(weights)
    if weights.ndim != a.ndim:
        raise CompileError("np.average() in a compiled mapper takes weights of the array's own shape")
    if a.shape != weights.shape:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    cls = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind == "f" else np.float64).type
    total = cls(weights).sum(axis)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return (cls(a) * cls(weights)).sum(axis) / total


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = np.asarray(xp), np.asarray(fp)
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("fp and xp must have the same length, and not be empty")
    below, above = np.float64(fp[0] if left is None else left), np.float64(fp[-1] if right is None else right)
    return elementwise(lambda each: _between(np.float64(each), xp, fp, below, above), x)


def _between(x: Any, xp: Any, fp: Any, below: Any, above: Any) -> Any:
    place = np.searchsorted(xp, x, "right") - 1
    if x != x and len(xp) > 1:
        return x
    if place < 0:
        return below
    x0, y0 = np.float64(at(xp, place)), np.float64(at(fp, place))
    if x == x0 or place == len(xp) - 1:
        return above if x > x0 else y0
    x1, y1 = np.float64(at(xp, place + 1)), np.float64(at(fp, place + 1))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y:  # an infinity at one end
        y = slope * (x - x1) + y1
    return y0 if y != y and y0 == y1 else y


def polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    total = type(x)(0) if x.ndim == 0 else np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    count, has_end = static(num), static(endpoint)
    if np.asarray(start).ndim or np.asarray(stop).ndim:
        raise CompileError("np.linspace() in a compiled mapper runs between two numbers")
    cls = np.float32 if isinstance(start + stop, np.float32) else np.float64
    steps, first, last = max(count - has_end, 1), cls(start), cls(stop)
    step = (last - first) / steps

    def point(index: int) -> Any:
        # A step that underflows to zero would lose the whole span.
        inner = cls(index) / steps * (last - first) if step == 0 else cls(index) * step
        return last if has_end and index == steps else inner + first

    return tabulate((count,), point)


def stack(arrays: Any, axis: int = 0) -> Any:
    whole = np.array(list(arrays))
    place = axis_of(whole, axis)
    return whole.transpose([*range(1, place + 1), 0, *range(place + 1, whole.ndim)])


def append(arr: Any, values: Any) -> Any:
    return np.concatenate([np.array([arr]).ravel(), np.array([values]).ravel()])


def diag(v: Any) -> Any:
    v = np.asarray(v)
    if v.ndim == 1:
        return tabulate((len(v), len(v)), lambda i, j: at(v, i) if i == j else v.dtype.type(0))
    if v.ndim != 2:
        raise CompileError("np.diag() takes a vector or a matrix")
    return tabulate((min(static(len(v)), static(v.shape[1])),), lambda i: at(at(v, i), i))


def argsort(a: Any, *, kind: str | None = None) -> Any:
    """Stable, whatever the kind."""
    a = np.asarray(a)
    if a.ndim != 1:
        raise CompileError("np.argsort() in a compiled mapper takes one dimension")
    order = np.arange(len(a))
    sort(order, key=lambda index: (at(a, index) != at(a, index), at(a, index)))
    return order


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return elementwise(_is_close, a, b, rtol, atol, equal_nan)


def _is_close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    b = b + 0.0
    is_near = (abs(a - b) <= atol + rtol * abs(b)) & (abs(b) < np.inf)
    return np.bool_(is_near | (a == b) | (bool(equal_nan) & (a != a) & (b != b)))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))
