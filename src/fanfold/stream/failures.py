"""The tuples of a batch that a step cannot handle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.values import Values, select

Failure: TypeAlias = tuple[int, BaseException]  # a place in the batch, and the error


def survivors(count: int, failures: Sequence[Failure]) -> NDArray[np.intp]:
    """The places of the other tuples."""
    return np.setdiff1d(np.arange(count), [place for place, _ in failures])


def culprits(
    values: Values, error: Exception, error_of: Callable[[Values], Exception | None]
) -> list[Failure]:
    """Of values that have raised this error together, those that fail by themselves, found by halving."""
    if len(values) == 1:
        return [(0, error)]
    failures, middle = [], len(values) // 2
    for start, stop in (0, middle), (middle, len(values)):
        if (cause := error_of(half := select(values, slice(start, stop)))) is not None:
            failures += [(start + place, each) for place, each in culprits(half, cause, error_of)]
    return failures
