"""Items of a population, equally likely or weighted, with replacement or without, and shuffles."""

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, once_per_call, static
from fanfold.library.random.floats import unit
from fanfold.library.random.integers import integer
from fanfold.library.random.sampling import Size, sample, shape_of
from fanfold.library.random.streams import Stream

_FEW_WEIGHTS = 48  # up to here, comparing with each is quicker than a binary search, which gathers


@np.errstate(all="ignore")
def choice(stream: Stream, a: Any, size: Size, replace: bool, p: Any) -> Any:
    shape = shape_of((), size)
    is_wanted = 0 not in shape
    if isinstance(a, int | np.integer):
        if a < 0 or (a == 0 and is_wanted):
            raise ValueError("a must be a positive integer unless no samples are taken")
        return _indexes(stream, int(a), shape, replace, p)
    if isinstance(a, float | np.floating | str | bytes):
        raise ValueError("a must be a sequence or an integer")
    if len(a) == 0 and is_wanted:
        raise ValueError("a cannot be empty unless no samples are taken")
    indexes = _indexes(stream, len(a), shape, replace, p)
    if isinstance(a, range):
        return a.start + a.step * indexes
    is_text = len(shape) == 0 and isinstance(a[0], str | bytes)  # which no compiled array holds
    return a[indexes] if is_text else np.asarray(a)[indexes]


def _indexes(stream: Stream, count: int, shape: tuple[int, ...], replace: bool, p: Any) -> Any:
    odds = None if p is None else _Odds(np.asarray(p), count)

    def draw() -> Any:
        return _below(stream, count) if odds is None else odds.draw(stream)

    if len(shape) == 0 or static(replace):
        return sample(draw, (), shape, np.int64, True)
    indexes = np.zeros(shape, np.int64)
    if indexes.size > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if odds is None:
        _fill_distinct(indexes.reshape(-1), stream, count)
    else:
        _fill_distinct_weighted(indexes.reshape(-1), stream, odds.weights.astype(np.float64))
    return indexes


class _Odds:
    """Probabilities that have been checked. Those of a param are added up once, and not for each draw."""

    def __init__(self, weights: Any, count: int) -> None:
        if weights.ndim != 1:
            raise ValueError("p must be 1-dimensional")
        if len(weights) != count:
            raise ValueError("a and p must have same size")
        self.weights = weights
        self.running: Any = once_per_call(_running_totals, weights)
        self.total = _total(weights) if self.running is None else self.running[-1]
        if np.isnan(self.total):
            raise ValueError("Probabilities contain NaN")
        if self.total < 0:
            raise ValueError("Probabilities are not non-negative")
        if abs(self.total - 1) > (2.0**-11.5 if weights.dtype.type is np.float32 else 2.0**-26):  # as NumPy
            raise ValueError(f"Probabilities do not sum to 1, but to {self.total}")

    def draw(self, stream: Stream) -> Any:
        point = unit(stream, np.float64) * self.total
        if self.running is None or len(self.weights) <= _FEW_WEIGHTS:
            return _place_of(point, self.weights)
        index, left = np.int64(0), len(self.weights)
        while left > 1:
            half = left >> 1
            index = index + half if at(self.running, index + half) <= point else index
            left -= half
        return index


def _total(weights: Any) -> Any:
    """Left to right. A negative weight counts as -inf."""
    total = np.float64(0)
    for weight in weights:
        total = total + (np.float64(-np.inf) if weight < 0 else np.float64(weight))
    return total


@np.errstate(all="ignore")
def _running_totals(weights: Any) -> Any:
    """Plain Python: the `_total` of the weights before each, and then of all."""
    return np.cumsum(np.append(0.0, np.where(weights < 0, -np.inf, weights)))


def _place_of(point: Any, weights: Any) -> Any:
    """The point is below the total, so an item of weight 0 is never chosen, not even the last."""
    index, below = np.int64(0), np.float64(0)
    for place in range(len(weights) - 1):
        below = below + at(weights, place)
        index = index + (below <= point)
    return index


def _below(stream: Stream, count: int) -> Any:
    return integer(stream, np.int64, 0, count, False)


def _fill_distinct(indexes: Any, stream: Stream, count: int) -> None:
    """Each is drawn as a place among those that are left. Nothing of the population's size is kept."""
    for taken in range(len(indexes)):
        indexes[taken] = _below(stream, count - taken)
    for earlier in range(len(indexes) - 2, -1, -1):
        for later in range(earlier + 1, len(indexes)):
            indexes[later] += indexes[later] >= indexes[earlier]


def _fill_distinct_weighted(indexes: Any, stream: Stream, weights: Any) -> None:
    for taken in range(len(indexes)):
        total = _total(weights)
        if total == 0:
            raise ValueError("Fewer non-zero entries in p than size")
        indexes[taken] = _place_of(unit(stream, np.float64) * total, weights)
        weights[indexes[taken]] = 0


@np.errstate(all="ignore")
def shuffle(stream: Stream, items: Any) -> None:
    """Fisher and Yates."""
    has_rows = isinstance(items, np.ndarray) and items.ndim > 1  # which are views
    for last in range(len(items) - 1, 0, -1):
        other = int(_below(stream, last + 1))
        held = items[last].copy() if has_rows else items[last]
        items[last] = items[other]
        items[other] = held
