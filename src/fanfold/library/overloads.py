"""Which kernel-language function stands in for each Python or NumPy callable in a compiled mapper."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import Converted
from fanfold.library import (
    arrays,
    builtins,
    dates,
    iterators,
    lists,
    math_module,
    operators,
    patterns,
    scipy_special,
    series,
    text,
    ufuncs,
)
from fanfold.library import math as elementary
from fanfold.library.lookup import conversion

_ELEMENTARY = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan",
    "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt", "hypot", "fmod",
)  # fmt: skip
_UFUNCS = (
    "isnan", "isinf", "isfinite", "signbit", "sign", "minimum", "maximum", "fmin", "fmax", "square",
    "reciprocal", "degrees", "radians", "logical_and", "logical_or", "logical_xor", "logical_not", "where",
    "clip", "round",
)  # fmt: skip
_ARRAY_FUNCTIONS = (
    "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all", "count_nonzero",
    "matmul", "dot", "outer", "cross", "ravel", "flatten", "tolist", "fill", "zeros_like", "ones_like",
    "full_like", "arange", "eye", "concatenate", "cumsum", "searchsorted", "array_equal",
)  # fmt: skip
_SERIES = (
    "cumprod", "diff", "average", "interp", "polyval", "linspace", "stack", "append", "diag", "argsort",
    "isclose", "allclose",
)  # fmt: skip
_ITERTOOLS = (
    "combinations", "combinations_with_replacement", "permutations", "product", "pairwise", "chain",
    "accumulate", "count",
)  # fmt: skip
_BUILTINS = (list, enumerate, zip, reversed, map, filter, sum, any, all, min, max, sorted, divmod, pow, round)


def _named(module: Any, name: str) -> Any:
    """A name that would hide a builtin ends in an underscore."""
    return getattr(module, name, None) or getattr(module, f"{name}_")


def _of_numpy(module: Any, names: tuple[str, ...]) -> dict[Any, Callable[..., Any]]:
    """Both `np.sum(a)` and `a.sum()`, wherever NumPy has them."""
    return {
        getattr(owner, name): _named(module, name)
        for name in names
        for owner in (np, np.ndarray)
        if hasattr(owner, name)
    }


def _of_math(module: Any, names: tuple[str, ...], adapt: Callable[[Any], Any]) -> dict[Any, Any]:
    return {getattr(math, name): adapt(getattr(module, name)) for name in names if hasattr(math, name)}


OVERLOADS: dict[Any, Callable[..., Any]] = {
    # The front end asks for these itself, for operators that are more than one operation.
    operator.truediv: operators.true_divide,
    operator.floordiv: elementary.floor_divide,
    operator.mod: elementary.remainder,
    operator.pow: operators.power,
    operator.contains: operators.contains,
    float.__lt__: operators.order_of_int_and_float,
    tuple.__lt__: operators.compare_sequences,
    tuple.__new__: operators.unpack,
    dict.__getitem__: operators.look_up,
    np.ndarray.flat: arrays.elements,
    Converted(bytes): text.view_of_bytes,
    Converted(str): text.view_of_str,
    ord: text.ord_,
    # Lookup tables
    **dict.fromkeys(map(Converted, (dict, set, frozenset)), conversion.table_for),
    **dict.fromkeys(map(Converted, (list, tuple)), conversion.table_for_sequence),
    Converted("fanfold.results.mapping.KeyedResult"): operator.attrgetter("lookup_table"),
    Converted(patterns.Patterns): patterns.searcher_for,
    # Python
    **dates.OVERLOADS,
    **{function: _named(builtins, function.__name__) for function in _BUILTINS},
    iter: builtins.iter_,
    next: builtins.next_,
    list.sort: builtins.sort,
    list.extend: lists.extend,
    list.__add__: lists.concatenate,
    list.__getitem__: lists.sliced,
    list.pop: lists.pop,
    list.insert: lists.insert,
    list.reverse: lists.reverse,
    int.bit_length: operators.bit_length,
    **dict.fromkeys((int.bit_count, np.int64.bit_count), operators.bit_count),
    **dict.fromkeys((float.is_integer, np.float32.is_integer, np.float64.is_integer), operators.is_integer),
    **dict.fromkeys((list.index, tuple.index), operators.index_of),
    **dict.fromkeys((list.count, tuple.count), operators.count_of),
    **{getattr(itertools, name): getattr(iterators, name) for name in _ITERTOOLS},
    itertools.chain.from_iterable: iterators.chain_from_iterable,
    # math
    **_of_math(
        elementary, (*_ELEMENTARY, "pow", "sqrt", "erf", "erfc", "lgamma", "fma"), math_module.on_floats
    ),
    **_of_math(np, ("copysign", "fabs", "degrees", "radians"), math_module.on_floats),
    **_of_math(np, ("floor", "ceil", "trunc"), math_module.to_integer),
    **_of_math(np, ("isnan", "isinf", "isfinite"), math_module.as_bool),
    **_of_math(math_module, ("log", "hypot", "dist", "prod", "gcd", "lcm", "isqrt", "isclose"), lambda f: f),
    **scipy_special.OVERLOADS,
    # NumPy
    **_of_numpy(elementary, _ELEMENTARY),
    **_of_numpy(ufuncs, _UFUNCS),
    **_of_numpy(arrays, _ARRAY_FUNCTIONS),
    np.logaddexp: elementary.logaddexp,
    **_of_numpy(series, _SERIES),
    **{each.accumulate: series.accumulating(each) for each in (np.add, np.multiply, np.maximum, np.minimum)},
    np.rad2deg: ufuncs.degrees,
    np.deg2rad: ufuncs.radians,
    np.around: ufuncs.round_,
    np.amin: arrays.min_,
    np.amax: arrays.max_,
    np.empty_like: arrays.zeros_like,
    np.identity: arrays.eye,
    np.sort: arrays.sort,
    np.linalg.norm: arrays.norm,
}
