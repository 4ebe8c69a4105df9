"""Elementary functions in the kernel language, each written once for float32 and float64."""

from fanfold.library.math.error_function import erf, erfc
from fanfold.library.math.exponentials import exp, exp2, expm1
from fanfold.library.math.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from fanfold.library.math.inverse_trigonometric import acos, asin, atan, atan2
from fanfold.library.math.log_gamma import lgamma
from fanfold.library.math.log_sums import logaddexp
from fanfold.library.math.logarithms import log, log1p, log2, log10
from fanfold.library.math.normal_distribution import log_ndtr, ndtr, ndtri
from fanfold.library.math.powers import cbrt, hypot, pow, rsqrt, sqrt
from fanfold.library.math.rounding import ceil, floor, floor_divide, fma, fmod, remainder, rint, trunc
from fanfold.library.math.trigonometric import cos, sin, tan

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "fma",
    "fmod",
    "hypot",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_ndtr",
    "logaddexp",
    "ndtr",
    "ndtri",
    "pow",
    "remainder",
    "rint",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]
