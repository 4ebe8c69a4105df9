"""Sharing the merging and rounding of many keys among the threads that ran their job."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from fanfold import pool

T = TypeVar("T")
R = TypeVar("R")

# The most keys in a range, whose rows then stay in the cache. One of several has at least half as many.
RANGE_KEYS = 1 << 15

_threads = ContextVar("threads", default=1)


@contextlib.contextmanager
def of(threads: int) -> Iterator[None]:
    """What this thread shares out meanwhile may use so many."""
    token = _threads.set(threads)
    try:
        yield
    finally:
        _threads.reset(token)


def has_company() -> bool:
    return _threads.get() > 1


def each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """As `map`, for a function that spends its time without the GIL."""
    if len(items) < 2:
        return list(map(function, items))
    threads = _threads.get()
    with of(1):  # as on the pool's threads, so that an item is not shared out again
        return pool.each(function, items, threads, caller_helps=True)


def each_range(function: Callable[[slice], R], keys: int) -> list[R]:
    count = -(-keys // RANGE_KEYS)
    bounds = [0, *(keys * (number + 1) // count for number in range(count))]
    return each(function, list(itertools.starmap(slice, itertools.pairwise(bounds))))
