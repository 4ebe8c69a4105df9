"""The functions of `itertools`, in the kernel language. Each becomes the loops that one would write."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

from fanfold.compiler.intrinsics import at, detached, static, walkable

Items = tuple[Any, ...]


def combinations(iterable: Any, r: int) -> Iterator[Items]:
    return _ascending(detached(iterable), _count(r, "r must be non-negative"), 0, 1)


def combinations_with_replacement(iterable: Any, r: int) -> Iterator[Items]:
    return _ascending(detached(iterable), _count(r, "r must be non-negative"), 0, 0)


def permutations(iterable: Any, r: int | None = None) -> Iterator[Items]:
    pool = detached(iterable)
    return _distinct(pool, _count(len(pool) if r is None else r, "r must be non-negative"), ())


def product(*iterables: Any, repeat: int = 1) -> Iterator[Items]:
    pools = tuple([detached(iterable) for iterable in iterables])
    return _one_of_each(pools * _count(repeat, "repeat argument cannot be negative"))


def _count(number: int, complaint: str) -> int:
    """The length of the tuples, which is how deep the loops nest."""
    depth = static(number)
    if depth < 0:
        raise ValueError(complaint)
    return depth


def _ascending(pool: Any, r: int, start: int, gap: int) -> Iterator[Items]:
    """Every r items from `start` on, each at least `gap` places after the one before."""
    if r == 0:
        yield ()
        return
    for index, item in _numbered(pool, start, gap * (r - 1)):
        for rest in _ascending(pool, r - 1, index + gap, gap):
            yield item, *rest


def _distinct(pool: Any, r: int, taken: tuple[int, ...]) -> Iterator[Items]:
    if r == 0:
        yield ()
        return
    for index, item in _numbered(pool, 0, 0):
        if index not in taken:
            for rest in _distinct(pool, r - 1, (*taken, index)):
                yield item, *rest


def _one_of_each(pools: Items) -> Iterator[Items]:
    if len(pools) == 0:
        yield ()
        return
    for item in pools[0]:
        for rest in _one_of_each(pools[1:]):
            yield item, *rest


def _numbered(pool: Any, start: int, unwanted: int) -> Iterator[tuple[int, Any]]:
    """The items from `start` on, with their indexes. The last `unwanted` of them may be left out."""
    if isinstance(walkable(pool), GeneratorType):  # as words are, which only a walk from the first can find
        for index, item in enumerate(pool):
            if index >= start:
                yield index, item
    else:
        for index in range(start, len(pool) - unwanted):
            yield index, at(pool, index)


def pairwise(iterable: Any, /) -> Iterator[Items]:
    previous: Any = None  # then a tuple of one, as an item may be None
    for item in iterable:
        if previous is not None:
            yield previous[0], item
        previous = (item,)


def chain(*iterables: Any) -> Iterator[Any]:
    return chain_from_iterable(iterables)


def chain_from_iterable(iterables: Any, /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


def accumulate(
    iterable: Any, func: Callable[..., Any] | None = None, *, initial: Any = None
) -> Iterator[Any]:
    total = initial
    if total is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


class Count:
    """Unlike a generator, it can be asked for one item at a time, as `zip` must ask what never ends."""

    def __init__(self, start: Any, step: Any) -> None:
        self.coming, self.step = start, step

    def take(self) -> Any:
        item = self.coming
        self.coming = item + self.step
        return item

    def __iter__(self) -> Iterator[Any]:
        while True:
            yield self.take()


def count(start: Any = 0, step: Any = 1) -> Count:
    return Count(start, step)
