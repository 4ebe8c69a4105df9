"""NumPy's functions of whole arrays, in the kernel language. Sums run left to right, in C order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, elementwise, is_constant, static, tabulate, writable_copy
from fanfold.errors import CompileError
from fanfold.library.builtins import sort as sort_list


def elements(a: Any) -> Iterator[Any]:
    if a.ndim == 0:
        yield a
    elif a.ndim == 1:
        yield from a
    else:
        for row in a:
            yield from elements(row)


def axis_of(a: Any, axis: Any) -> Any:
    if isinstance(axis, tuple):
        raise CompileError("a compiled mapper takes one axis at a time, not a tuple of them")
    place = static(axis)
    if not -a.ndim <= place < a.ndim:
        raise CompileError(f"axis {place} is out of bounds for an array of dimension {a.ndim}")
    return place % a.ndim


def axis_first(a: Any, axis: Any) -> Any:
    place = axis_of(a, axis)
    return a.transpose([place, *range(place), *range(place + 1, a.ndim)])


def _along(reduce: Callable[[Any], Any], a: Any, axis: int | None, keepdims: bool) -> Any:
    a = np.asarray(a)
    keeps = static(keepdims)
    if axis is None:
        return np.full((1,) * a.ndim, reduce(a)) if keeps else reduce(a)
    place = axis_of(a, axis)
    lines = a.transpose([*range(place), *range(place + 1, a.ndim), place])

    def reduce_line(*indexes: int) -> Any:
        line = lines
        for index in indexes:
            line = at(line, index)
        return reduce(line)

    result = tabulate(lines.shape[:-1], reduce_line)
    return np.reshape(np.array([result]), (*a.shape[:place], 1, *a.shape[place + 1 :])) if keeps else result


def total_class(a: Any, dtype: Any) -> Any:
    if dtype is not None:
        return np.dtype(dtype).type
    return {"b": np.int64, "i": np.int64, "u": np.uint64, "f": a.dtype.type}[a.dtype.kind]


def sum_(a: Any, axis: int | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    def add_up(line: Any) -> Any:
        cls = total_class(line, dtype)
        total = cls(0)
        for element in elements(line):
            total += cls(element)
        return total

    return _along(add_up, a, axis, keepdims)


def prod(a: Any, axis: int | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    def multiply(line: Any) -> Any:
        cls = total_class(line, dtype)
        product = cls(1)
        for element in elements(line):
            product *= cls(element)
        return product

    return _along(multiply, a, axis, keepdims)


def mean(a: Any, axis: int | None = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    def average(line: Any) -> Any:
        return sum_(line, None, np.float64 if dtype is None and line.dtype.kind != "f" else dtype) / line.size

    return _along(average, a, axis, keepdims)


def var(a: Any, axis: int | None = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    def variance(line: Any) -> Any:
        centre = mean(line)
        total = type(centre)(0)
        for element in elements(line):
            total += (element - centre) ** 2
        return total / max(line.size - ddof, 0)

    return _along(variance, a, axis, keepdims)


def std(a: Any, axis: int | None = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    order = static(ord)

    def length(line: Any) -> Any:
        cls = line.dtype.type if line.dtype.kind == "f" else np.float64
        if order is not None and (line.ndim != 1 or order not in (1, 2, np.inf)):
            raise CompileError(
                "np.linalg.norm() in a compiled mapper takes an ord of 1, 2 or inf, of vectors"
            )
        if order in (1, np.inf):
            return sum_(abs(cls(line))) if order == 1 else max_(abs(cls(line)))
        total = cls(0)
        for element in elements(line):
            total += cls(element) ** 2
        return np.sqrt(total)

    return _along(length, x, axis, keepdims)


def _extreme(line: Any, greatest: bool) -> tuple[Any, Any]:
    """The first NaN or else the first extreme, and its index."""
    if line.size == 0:
        raise ValueError("a zero-size array has no minimum or maximum")
    best = line
    for _ in range(line.ndim):
        best = at(best, 0)
    best_index = 0
    for index, element in enumerate(line if line.ndim == 1 else elements(line)):
        is_better = ~(element <= best if greatest else element >= best) & (best == best)
        best_index, best = (index, element) if is_better else (best_index, best)
    return best, np.int64(best_index)


def min_(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: _extreme(line, False)[0], a, axis, keepdims)


def max_(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: _extreme(line, True)[0], a, axis, keepdims)


def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: _extreme(line, False)[1], a, axis, keepdims)


def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: _extreme(line, True)[1], a, axis, keepdims)


def any_(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


def all_(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: count_nonzero(line) == line.size, a, axis, keepdims)


def count_nonzero(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _along(lambda line: np.int64(sum(bool(element) for element in elements(line))), a, axis, keepdims)


def _inner(a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError(f"the inner dimensions of a product differ: {len(a)} and {len(b)}")
    total = np.result_type(a.dtype, b.dtype).type(0)
    for index in range(len(a) if is_constant(len(a)) else len(b)):
        total += at(a, index) * at(b, index)
    return total


def matmul(a: Any, b: Any, /) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 1 and b.ndim == 1:
        return _inner(a, b)
    if a.ndim == 2 and b.ndim == 1:
        return tabulate((len(a),), lambda i: _inner(at(a, i), b))
    if a.ndim == 1 and b.ndim == 2:
        return tabulate((b.shape[1],), lambda j: _inner(a, at(b.T, j)))
    if a.ndim == 2 and b.ndim == 2:
        return tabulate((len(a), b.shape[1]), lambda i, j: _inner(at(a, i), at(b.T, j)))
    raise CompileError(
        f"@ in a compiled mapper takes vectors and matrices, not {a.ndim} and {b.ndim} dimensions"
    )


def dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else matmul(a, b)


def outer(a: Any, b: Any) -> Any:
    return ravel(a)[:, None] * ravel(b)


def cross(a: Any, b: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = np.asarray(a), np.asarray(b)
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def ravel(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.ndim == 1 else np.reshape(a, -1)


def flatten(a: Any) -> Any:
    return a.copy().reshape(-1)


def tolist(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [tolist(row) for row in a]


def fill(a: Any, value: Any) -> None:
    a[...] = value


def zeros_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 0, dtype)


def ones_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 1, dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    a = np.asarray(a)
    return np.full(a.shape, fill_value, a.dtype if dtype is None else dtype)


def arange(*bounds: Any, dtype: Any = None) -> Any:
    return np.array(range(*bounds), dtype)


def eye(n: int, *, dtype: Any = float) -> Any:
    return tabulate((n, n), lambda i, j: np.dtype(dtype).type(i == j))


def concatenate(arrays: Any) -> Any:
    return np.array([row for array in arrays for row in np.array(array)])


def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = ravel(a) if axis is None else np.asarray(a)
    totals = writable_copy(a, total_class(a, dtype))
    lines = axis_first(totals, 0 if axis is None else axis)
    for index in range(1, len(lines)):
        lines[index] += lines[index - 1]
    return totals


def sort(a: Any) -> Any:
    a = np.asarray(a)
    result = writable_copy(a, a.dtype)
    if result.ndim != 1:
        raise CompileError("np.sort() in a compiled mapper takes one dimension")
    sort_list(result, key=lambda x: (x != x, x))
    return result


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right"):
        raise ValueError("side must be 'left' or 'right'")
    return elementwise(lambda each: _place_of(a, each, side), v)


def _place_of(a: Any, v: Any, side: str) -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        edge = at(a, middle)
        # NaN sorts last.
        is_above = (edge < v or (v != v and edge == edge)) if side == "left" else (edge <= v or v != v)
        low, high = (middle + 1, high) if is_above else (low, middle)
    return np.int64(low)


def array_equal(a: Any, b: Any) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    return bool(a.shape == b.shape and np.all(a == b))
