"""The functions of `scipy.special` that a mapper can call. SciPy itself is never imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fanfold.compiler.intrinsics import FloatFunction, Foreign
from fanfold.library import math
from fanfold.library.math.floats import Float


@FloatFunction
def expit(x: Float) -> Float:
    return 1 / (1 + math.exp(-x))


@FloatFunction
def log_expit(x: Float) -> Float:
    return -math.logaddexp(type(x)(0), -x)


@FloatFunction
def logit(x: Float) -> Float:
    return 2 * math.atanh(2 * x - 1) if abs(x - 0.5) < 0.25 else math.log(x / (1 - x))


@FloatFunction
def xlogy(x: Float, y: Float) -> Float:
    return type(x)(0) if (x == 0) & (y == y) else x * math.log(y)


@FloatFunction
def xlog1py(x: Float, y: Float) -> Float:
    return type(x)(0) if (x == 0) & (y == y) else x * math.log1p(y)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("erf", "erfc", "expm1", "log1p", "ndtr", "log_ndtr", "ndtri")},
    "gammaln": math.lgamma,
    "expit": expit,
    "log_expit": log_expit,
    "logit": logit,
    "xlogy": xlogy,
    "xlog1py": xlog1py,
}
OVERLOADS = {Foreign("scipy.special", name): function for name, function in _FUNCTIONS.items()}
