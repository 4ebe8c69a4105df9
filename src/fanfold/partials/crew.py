"""Sharing the merging and rounding of many keys among the threads that ran their job."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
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
    threads = min(_threads.get(), len(items))
    if threads < 2:
        return list(map(function, items))
    waiting, results = deque(enumerate(items)), {}

    def work() -> None:
        with of(1):
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(item)

    pool.share([work] * threads, waiting.clear, lambda: None, caller_helps=True)
    return [results[place] for place in range(len(items))]


def each_range(function: Callable[[slice], R], keys: int) -> list[R]:
    count = -(-keys // RANGE_KEYS)
    bounds = [0, *(keys * (number + 1) // count for number in range(count))]
    return each(function, list(itertools.starmap(slice, itertools.pairwise(bounds))))
