"""Python's side of a job runs in the default floating-point mode, as its compiled code does.

Loading a library that was built with -ffast-math makes a process flush subnormals to zero. That would change
folded constants, params and rounded results.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LEAST_NORMAL = 2.0**-1022
_OVER_HALF_AN_ULP = 0.75 * 2.0**-52
_ENVIRONMENT_BYTES = 64  # more than any fenv_t
_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)  # FE_DFL_ENV on Linux


def _is_default() -> bool:
    keeps_subnormals = _LEAST_NORMAL * 0.5 > 0.0
    return keeps_subnormals and 1.0 + _OVER_HALF_AN_ULP > 1.0 and -1.0 - _OVER_HALF_AN_ULP < -1.0


def in_default_mode(function: Callable[P, R]) -> Callable[P, R]:
    """The caller's mode is put back afterwards. Threads that start meanwhile keep the default."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if _is_default() or sys.platform != "linux":
            return function(*arguments, **keywords)
        found = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
        _libm().fegetenv(found)
        try:
            _libm().fesetenv(_DEFAULT_ENVIRONMENT)
            return function(*arguments, **keywords)
        finally:
            _libm().fesetenv(found)

    return call


@functools.cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL(None)  # Python is linked to it
