"""NumPy's elementwise functions, on scalars. The front end broadcasts the ufuncs among them."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import elementwise, static
from fanfold.errors import CompileError
from fanfold.library.builtins import round_as_numpy


def _is_float(x: Any) -> bool:
    return isinstance(x, float | np.floating)


def _as_float(x: Any) -> Any:
    return x if _is_float(x) else np.float64(x)


def _promoted(a: Any, b: Any) -> tuple[Any, Any]:
    cls = type(a + b)
    return cls(a), cls(b)


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(_as_float(x)) == np.inf


def isfinite(x: Any) -> Any:
    return abs(_as_float(x)) < np.inf


def signbit(x: Any) -> Any:
    x = _as_float(x)
    return x.view(np.int32 if isinstance(x, np.float32) else np.int64) < 0


def sign(x: Any) -> Any:
    cls = type(x)
    return x if x != x else cls(x > 0) - cls(x < 0)


def minimum(a: Any, b: Any) -> Any:
    a, b = _promoted(a, b)
    return a if (a < b) | (a != a) else b


def maximum(a: Any, b: Any) -> Any:
    a, b = _promoted(a, b)
    return a if (a > b) | (a != a) else b


def fmin(a: Any, b: Any) -> Any:
    a, b = _promoted(a, b)
    return a if (a <= b) | (b != b) else b


def fmax(a: Any, b: Any) -> Any:
    a, b = _promoted(a, b)
    return a if (a >= b) | (b != b) else b


def square(x: Any) -> Any:
    return np.int8(x) if isinstance(x, np.bool_) else x * x


def reciprocal(x: Any) -> Any:
    return type(x)(1 / x)


def degrees(x: Any) -> Any:
    x = _as_float(x)
    return x * (type(x)(180) / type(x)(np.pi))


def radians(x: Any) -> Any:
    x = _as_float(x)
    return x * (type(x)(np.pi) / type(x)(180))


def logical_and(a: Any, b: Any) -> bool:
    return bool(a) & bool(b)


def logical_or(a: Any, b: Any) -> bool:
    return bool(a) | bool(b)


def logical_xor(a: Any, b: Any) -> bool:
    return bool(a) ^ bool(b)


def logical_not(x: Any) -> bool:
    return not x


def where(condition: Any, *choices: Any) -> Any:
    if len(choices) == 0 and np.asarray(condition).ndim == 1:
        return (np.flatnonzero(condition),)
    if len(choices) != 2:
        raise CompileError("np.where() in a compiled mapper takes a condition and two choices, or a vector")
    return elementwise(_choose, condition, *choices)


def _choose(test: Any, a: Any, b: Any) -> Any:
    a, b = (a, b) if isinstance(a, bool) and isinstance(b, bool) else _promoted(a, b)
    return np.asarray(a if test else b)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a_min, a_max = min if a_min is None else a_min, max if a_max is None else a_max
    dtype = np.asarray(a).dtype
    if dtype.kind in "iu" and dtype != np.int64:  # NumPy ignores a Python int beyond the type's range
        if isinstance(a_min, int):
            a_min = builtins.max(a_min, np.iinfo(dtype).min)
        if isinstance(a_max, int) and dtype != np.uint64:
            a_max = builtins.min(a_max, np.iinfo(dtype).max)
    raised = a if a_min is None else np.maximum(a_min, np.asarray(a))
    return raised if a_max is None else np.minimum(a_max, np.asarray(raised))


def round_(a: Any, decimals: int = 0) -> Any:
    return elementwise(round_as_numpy, np.asarray(a), static(decimals))
