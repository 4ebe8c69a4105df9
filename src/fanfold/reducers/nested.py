"""`ff.mapreduce` inside a mapper. All of this is kernel language.

Each reducer that can be nested has a twin here, which steps in a `Spread` and reads the totals back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Path, Slot, spread
from fanfold.compiler.intrinsics import columns, static
from fanfold.errors import CompileError
from fanfold.reducers import folds, multiprecision
from fanfold.reducers.base import NoValueError, Reducer
from fanfold.reducers.columnwise import Columnwise
from fanfold.reducers.extremes import MAX, MIN, ArgExtreme, Extreme
from fanfold.reducers.folds import UserReducer
from fanfold.reducers.grouping import group
from fanfold.reducers.groups import Group
from fanfold.reducers.histograms import histogram
from fanfold.reducers.keyed import by_key
from fanfold.reducers.moments import Moments
from fanfold.reducers.multiprecision import Term
from fanfold.reducers.ordering import is_float, number_of, word_of
from fanfold.reducers.ranking import top
from fanfold.reducers.rows import is_object
from fanfold.reducers.squares import TERMS
from fanfold.reducers.stopping import First, Search
from fanfold.reducers.sums import Count, Mean, Sum
from fanfold.results.stats import Stats

_NO_VALUE = "ff.mapreduce has no value: its input is empty, or its mapper emitted nothing"
_TREE_DEPTH = 63


def nested_result(reducer: Any, count: int, values_at: Callable[[int], Any]) -> Any:
    """What `reducer` makes of the values that `values_at` returns or yields for each index below `count`."""
    twin = _twin(reducer)
    totals = spread(count, values_at, twin.step)

    def values(index: int) -> Iterator[Any]:
        emitted = values_at(index)
        if isinstance(emitted, GeneratorType):
            for value in emitted:
                if value is not None:
                    yield value
        elif emitted is not None:
            yield emitted

    return twin.result(_Reading(totals.arrays, (), totals.example, count, values))


class _Reading:
    """What a twin reads: its share of the totals or, failing that, the values once more."""

    def __init__(
        self, arrays: dict[Path, Any], path: Path, example: Any, count: int, values: Callable[[int], Any]
    ) -> None:
        self.arrays = arrays
        self.path = path
        self.example = example
        self.count = count
        self.values = values

    def child(self, name: str | int, example: Any) -> _Reading:
        return _Reading(self.arrays, (*self.path, name), example, self.count, self.values)

    def totals(self, size: int) -> Any:
        """The accumulator here. One that nothing can be emitted to holds zeros."""
        return self.arrays[self.path] if self.path in self.arrays else np.zeros(size, np.int64)

    def integer(self) -> int:
        return multiprecision.integer(self.totals(ir.INTEGER_DIGITS))

    def term(self, shift: int = 0) -> Term:
        if is_float(self.example):
            low = ir.FLOAT_LOW_DIGIT + shift // ir.DIGIT_BITS
            return Term(self.totals(ir.FLOAT_DIGITS + 1), ir.FLOAT_DIGITS, low)
        return Term(self.totals(ir.INTEGER_DIGITS), ir.INTEGER_DIGITS, shift // ir.DIGIT_BITS)

    def specials(self) -> Any:
        return self.totals(ir.FLOAT_DIGITS + 1)[ir.FLOAT_DIGITS] if is_float(self.example) else 0


def _twin(spec: Any) -> Any:
    if isinstance(spec, dict):
        return _Group(Group(tuple([_twin(item) for item in spec.values()]), dict, tuple(spec)))
    if isinstance(spec, tuple):
        return _Group(Group(tuple([_twin(item) for item in spec]), type(spec), None))
    if isinstance(spec, Columnwise):
        return _Columns(spec)
    if isinstance(spec, Count):
        return _Count(spec)
    if isinstance(spec, First):
        return _First(spec)
    if isinstance(spec, UserReducer):
        return _Fold(spec)
    if isinstance(spec, Reducer):
        _refuse()
    raise CompileError("ff.mapreduce needs a reducer such as ff.sum after the mapper")


def _refuse(*arguments: Any, **keywords: Any) -> None:
    raise CompileError(
        "inside a mapper, ff.mapreduce cannot take ff.top, ff.histogram, ff.by_key or ff.group, and takes "
        "ff.collect only alone. Fill a local array in a loop, or yield the values to the job's own reducer."
    )


def _refuse_objects(value: Any) -> None:
    if is_object(value):
        raise CompileError(
            "inside a mapper, ff.mapreduce can count texts and dates but not reduce them: use a loop"
        )


def _user_reducer(combine: Any, identity: Any, finish: Any = None) -> UserReducer:
    return UserReducer(combine, identity, finish)


# What stands in for the functions that make reducers, when a mapper calls them.
CONSTRUCTORS: dict[Any, Callable[..., Any]] = {
    folds.reducer: _user_reducer,
    top: _refuse,
    histogram: _refuse,
    by_key: _refuse,
    group: _refuse,
}


class _Twin:
    def __init__(self, reducer: Any) -> None:
        self.reducer = reducer

    def step(self, slot: Slot, value: Any) -> Any:
        return self.reducer.step(slot, value)


class _Group(_Twin):
    def result(self, reading: _Reading) -> Any:
        group = self.reducer
        results = [self._member_result(number, reading) for number in range(len(group.members))]
        if group.names is None:
            return _sequence(group.cls, results)
        return {static(name): results[number] for number, name in enumerate(group.names)}

    def _member_result(self, number: int, reading: _Reading) -> Any:
        group = self.reducer

        def shares(index: int) -> Iterator[Any]:
            for value in reading.values(index):
                yield group.share(number, value)

        path, example = (*reading.path, number), group.share(number, reading.example)
        return group.members[number].result(_Reading(reading.arrays, path, example, reading.count, shares))


class _Count(_Twin):
    def result(self, reading: _Reading) -> int:
        return reading.integer()


class _First(_Twin):
    def step(self, slot: Slot, value: Any) -> Any:
        _refuse_objects(value)
        return self.reducer.step(slot, value)

    def result(self, reading: _Reading) -> Any:
        if reading.example is None:
            return None
        examples = columns(reading.example)
        row = reading.totals(len(examples) + 3)
        if row[len(examples) + 2] == 0:
            return None
        numbers = [number_of(row[2 + place], example) for place, example in enumerate(examples)]
        return _mirror(reading.example, numbers)


class _Columns(_Twin):
    def step(self, slot: Slot, value: Any) -> Any:
        _refuse_objects(value)
        # As a flat tuple, even a large array has no need of keys, which a Spread lacks.
        return self.reducer.step(slot, columns(value))

    def result(self, reading: _Reading) -> Any:
        reducer = self.reducer
        example = 0 if reading.example is None else reading.example
        count = reading.child("count", 0).integer() if isinstance(reducer, (Mean, Moments)) else 1
        if count == 0:
            raise NoValueError(_NO_VALUE)
        readings = [reading.child(place, number) for place, number in enumerate(columns(example))]
        if not isinstance(reducer, Moments):
            return _mirror(example, [_column(reducer, column, count) for column in readings])
        rows = [_stats(column, count) for column in readings]
        return Stats(count, *[_mirror(example, [row[field] for row in rows]) for field in range(6)])


def _column(reducer: Columnwise, reading: _Reading, count: int) -> Any:
    if isinstance(reducer, Sum):
        if is_float(reading.example):
            return multiprecision.rounded(reading.term(), reading.specials())
        return reading.integer()
    if isinstance(reducer, Mean):
        return multiprecision.mean(reading.term(), reading.specials(), count)
    if isinstance(reducer, Search):
        return bool(reading.totals(2)[1] != 0) == static(reducer.sought)
    assert isinstance(reducer, Extreme)
    words = 2 if isinstance(reducer, ArgExtreme) else 1
    row = reading.totals(words + 1)
    if row[words] == 0:
        raise NoValueError(_NO_VALUE)
    return int(row[1]) if words == 2 else number_of(row[0], reading.example, static(reducer.greatest))


def _stats(reading: _Reading, count: int) -> tuple[Any, ...]:
    example = reading.example
    mean = multiprecision.mean(reading.term(), reading.specials(), count)
    deviations = math.nan, math.nan, math.nan
    if count > 1 and reading.specials() == 0:
        squares: tuple[Term, ...] = ()
        for name, shift in TERMS:
            if (*reading.path, name) in reading.arrays:
                squares = (*squares, reading.child(name, example).term(shift))
        deviations = multiprecision.deviations(reading.term(), squares, count)
    least = _column(MIN, reading.child("min", example), count)
    greatest = _column(MAX, reading.child("max", example), count)
    return mean, *deviations, least, greatest


class _Fold(_Twin):
    """Folds in a loop of its own, in the fixed tree. A stack holds the subtrees still to be joined."""

    def step(self, slot: Slot, value: Any) -> bool:
        return False

    def result(self, reading: _Reading) -> Any:
        combine, state = self.reducer.combine, self.reducer.identity
        if state is None:
            raise CompileError("inside a mapper, ff.reducer needs an identity that is not None")
        subtrees = np.empty((_TREE_DEPTH, len(columns(state))), np.int64)
        # The highest bit in which neighbouring positions differ is the level at which they meet.
        meetings = np.empty(_TREE_DEPTH, np.int64)
        depth, last = 0, -1
        for index in range(reading.count):
            for value in reading.values(index):
                if index == last:
                    state = combine(state, value)
                else:
                    if last >= 0:
                        while depth > 0 and meetings[depth - 1] < last ^ index:
                            depth -= 1
                            state = combine(_load(subtrees, depth, state), state)
                        for place, number in enumerate(columns(state)):
                            subtrees[depth, place] = word_of(number)
                        meetings[depth] = last ^ index
                        depth += 1
                    state, last = value, index
        while depth > 0:
            depth -= 1
            state = combine(_load(subtrees, depth, state), state)
        return state if self.reducer.finisher is None else self.reducer.finisher(state)


def _load(subtrees: Any, depth: int, example: Any) -> Any:
    numbers = [number_of(subtrees[depth, place], number) for place, number in enumerate(columns(example))]
    return _mirror(example, numbers)


def _mirror(example: Any, numbers: list[Any]) -> Any:
    """A value shaped like the example, with these columns."""
    if not isinstance(example, (tuple, list, dict, np.ndarray)):
        return numbers[0]
    if isinstance(example, np.ndarray):
        return np.array(numbers).reshape(example.shape)
    items, start = [], 0
    for item in example.values() if isinstance(example, dict) else example:
        stop = start + len(columns(item))
        items.append(_mirror(item, numbers[start:stop]))
        start = stop
    if isinstance(example, dict):
        return {key: items[place] for place, key in enumerate(example)}
    return _sequence(type(example), items)


def _sequence(cls: type, items: list[Any]) -> Any:
    return items if cls is list else tuple(items) if cls is tuple else cls(*items)
