"""`reducer`: the user's own associative function."""

from __future__ import annotations

import copy
import math
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.emission import Slot, fold
from fanfold.compiler.types import Layout
from fanfold.errors import ArgumentError, CompileError
from fanfold.partials import tree
from fanfold.partials.merging import row_combiner
from fanfold.reducers.base import Gathered, NoValueError, Reducer, Shape, Tally
from fanfold.reducers.columnwise import TAKES_NUMBERS
from fanfold.reducers.laws import SAMPLES, LawWarning, check_laws
from fanfold.reducers.rows import column_for, is_object
from fanfold.reducers.values import (
    OBJECT,
    AnyLayout,
    canonical,
    column_layouts,
    conform,
    flatten,
    holds,
    joined_layout,
    layout_of,
    map_leaves,
    presented,
    rebuild,
    scalar,
    snapshot,
    stack,
    unstack,
    value_of,
)
from fanfold.results.building import column_of, concatenated
from fanfold.results.columns import Column
from fanfold.results.mapping import chunks_of
from fanfold.structs import dataclass

_PENDING_NODES = 1024


@dataclass(frozen=True, repr=False)
class UserReducer(Reducer):
    combine: Callable[[Any, Any], Any]
    identity: Any
    finisher: Callable[[Any], Any] | None

    def step(self, slot: Slot, value: Any) -> bool:
        if is_object(value):
            raise CompileError(f'a compiled ff.reducer {TAKES_NUMBERS}: use ff.group, or on="python"')
        fold(slot, value, self.combine, self.identity)
        return False

    def finish(self, gathered: Gathered, layout: Layout | None) -> Any:
        part = gathered.part()
        if part is None:
            return self.deliver({}, layout_of(self.identity), gathered.shape)
        outline, shape = gathered.outline, gathered.shape
        layout = outline.folded[gathered.path]
        accumulator = outline.accumulators[outline.numbers[gathered.path]]
        assert isinstance(accumulator, ir.Fold)
        combine = row_combiner(accumulator, gathered.combine)
        if not shape:
            row = tree.root(part.nodes.items(), combine)
            if row is not None:
                nodes = [node for _, node in sorted(part.nodes.items()) if node is not None]
                self._check(gathered, combine, nodes[:SAMPLES], [row])
            return self.deliver({} if row is None else {0: value_of(layout, row)}, layout, ())
        seen = np.flatnonzero(part.present)
        if rows := [tuple(column.item(key) for column in part.columns) for key in seen[:SAMPLES]]:
            self._check(gathered, combine, rows, rows)
        if gathered.gives_columns:
            return self._finished_column(column_for(layout, map(np.copy, part.columns), gathered.keys))
        identity = self._identity_in(layout)
        if self.finisher is None and identity is not None:
            columns = (
                np.where(part.present, column, unseen).reshape(shape)
                for column, unseen in zip(part.columns, flatten(layout, identity), strict=True)
            )
            return rebuild(layout, map(presented, column_layouts(layout), columns), shape)
        stacked = rebuild(layout, (canonical(column[seen]) for column in part.columns), seen.shape)
        states = dict(zip(seen.tolist(), unstack(layout, stacked, len(seen)), strict=True))
        return self.deliver(states, layout, shape)

    def _finished_column(self, states: Column) -> Column:
        if self.finisher is None or not len(states):
            return states
        chunks = (map(snapshot, chunk.items()) for chunk in chunks_of(states))
        return concatenated([column_of(list(map(self._finished, chunk))) for chunk in chunks])

    def _identity_in(self, layout: AnyLayout) -> Any:
        """The identity with the states' types. None if it is None, or past their range."""
        try:
            fits = self.identity is not None and holds(layout, self.identity)
            return conform(layout, self.identity) if fits else None
        except OverflowError:
            return None

    def _check(self, gathered: Gathered, combine: Any, samples: list[Any], results: list[Any]) -> None:
        """Checks the laws on rows, with the compiled function, once for each translation and identity."""
        layout = gathered.outline.folded[gathered.path]
        subject = gathered.path, self.identity is None or repr(flatten(layout, self.identity))
        verdicts = gathered.outline.verdicts

        def combine_values(lefts: Sequence[Any], rights: Sequence[Any]) -> list[Any]:
            sides = ([flatten(layout, value) for value in side] for side in (lefts, rights))
            return [value_of(layout, row) for row in combine(*sides)]

        if subject not in verdicts:
            samples, results = ([value_of(layout, row) for row in rows] for rows in (samples, results))
            identity, keyed = self._identity_in(layout), bool(gathered.shape)
            verdicts[subject] = check_laws(combine_values, identity, samples, results, keyed=keyed)
        _warn(verdicts[subject])

    def deliver(self, states: Mapping[int, Any], layout: AnyLayout, shape: Shape) -> Any:
        """The result, from the states of the keys that were seen."""
        results = {key: self._finished(state) for key, state in states.items()}
        keys = range(math.prod(shape))
        unseen = []
        if len(results) < len(keys):
            identity = self._identity_in(layout)
            try:
                with np.errstate(all="ignore"):
                    unseen.append(self._finished(self.identity if identity is None else identity))
            except ArithmeticError as error:  # as the mean of a (total, count) pair does
                if not shape:
                    raise NoValueError.of(self) from error
                unseen.append(map_leaves(_not_a_number, next(iter(results.values()), 0.0)))
        values = [results[key] if key in results else unseen[0] for key in keys]
        return stack(joined_layout([*results.values(), *unseen]), values, shape) if shape else values[0]

    def _finished(self, state: Any) -> Any:
        return state if self.finisher is None else map_leaves(_canonical, self.finisher(state))

    def tally(self) -> Tally:
        return _TreeTally(self)

    def keyed_tally(self) -> Tally:
        return _KeyedTally(self)

    def __repr__(self) -> str:
        return f"ff.reducer({getattr(self.combine, '__name__', self.combine)}, {self.identity!r})"


def reducer(
    combine: Callable[[Any, Any], Any], identity: Any, finish: Callable[[Any], Any] | None = None
) -> UserReducer:
    """Folds values with an associative function. `finish`, if given, is applied to what that leaves.

    The identity, or None if there is none, is the result when nothing is emitted. It is not a starting value.
    """
    if not callable(combine) or not (finish is None or callable(finish)):
        raise ArgumentError(
            "ff.reducer takes a function of two values, its identity, and optionally a function"
        )
    return UserReducer(combine, identity, finish)


def _canonical(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return canonical(leaf.copy())
    return scalar(layout_of(leaf), leaf) if isinstance(leaf, float | np.floating) else leaf


def _not_a_number(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.full(leaf.shape, math.nan, np.result_type(leaf, math.nan))
    return None if layout_of(leaf) is OBJECT else math.nan


def _warn(message: str | None) -> None:
    """Warns at the first caller outside fanfold."""
    if message is None:
        return
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LawWarning, stacklevel=level)


class _FoldTally(Tally):
    def __init__(self, reducer: UserReducer) -> None:
        self.reducer = reducer
        self.samples: list[Any] = []
        self.checked = False

    def note(self, value: Any) -> Any:
        if len(self.samples) < SAMPLES:
            self.samples.append(_copied(value))
        return snapshot(value)

    def trust(self) -> None:
        self.checked = True

    def deliver(self, states: dict[int, Any], shape: Shape) -> Any:
        reducer = self.reducer
        identities = [] if reducer.identity is None else [reducer.identity]
        layout = joined_layout([*states.values(), *identities]) or OBJECT
        states = {key: conform(layout, state) for key, state in sorted(states.items())}
        if states and not self.checked:
            results = list(states.values())[:SAMPLES]
            keyed = isinstance(self, _KeyedTally)
            _warn(check_laws(self._combine_copies, reducer.identity, self.samples, results, keyed=keyed))
            self.checked = True
        return reducer.deliver(states, layout, shape)

    def _combine_copies(self, lefts: Sequence[Any], rights: Sequence[Any]) -> list[Any]:
        return list(map(self.reducer.combine, map(copy.deepcopy, lefts), map(copy.deepcopy, rights)))


def _copied(value: Any) -> Any:
    """A copy, where one can be made, for a `combine` that writes in its arguments."""
    try:
        return copy.deepcopy(value)
    except (TypeError, copy.Error):
        return value


class _TreeTally(_FoldTally):
    """Holds each value in a tuple of one, since None is a possible value and also marks an empty node."""

    def __init__(self, reducer: UserReducer) -> None:
        super().__init__(reducer)
        self.nodes: dict[tree.Node, tuple[Any] | None] = {}
        self.limit = _PENDING_NODES
        self.added = range(0)  # the positions from the first value added to the last

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        value = self.note(value)
        if (earlier := self.nodes.get((0, position))) is not None:
            self.nodes[0, position] = (self.reducer.combine(*earlier, value),)
            return False
        if self.added:
            self._fill(self.added.stop, position)
        if len(self.nodes) > self.limit:
            self._coalesce()
        self.nodes[0, position] = (value,)
        self.added = range(self.added.start if self.added else position, position + 1)
        return False

    def cover(self, start: int, stop: int) -> None:
        if self.added:
            self._fill(start, self.added.start)
            self._fill(self.added.stop, stop)
        else:
            self._fill(start, stop)
        self.added = range(0)
        self._coalesce()

    def _fill(self, start: int, stop: int) -> None:
        self.nodes.update(dict.fromkeys(tree.nodes_covering(start, stop)))

    def _coalesce(self) -> None:
        self.nodes = tree.coalesce(self.nodes.items(), self._combine)
        self.limit = len(self.nodes) + _PENDING_NODES

    def _combine(self, lefts: Sequence[tuple[Any]], rights: Sequence[tuple[Any]]) -> list[tuple[Any]]:
        return [(self.reducer.combine(*left, *right),) for left, right in zip(lefts, rights, strict=True)]

    def merge(self, other: Self) -> None:
        self.samples = (self.samples + other.samples)[:SAMPLES]
        self.nodes.update(other.nodes)
        self._coalesce()

    def result(self, shape: Shape = ()) -> Any:
        total = tree.root(_copied(self.nodes).items(), self._combine)
        return self.deliver({} if total is None else {0: total[0]}, shape)


class _KeyedTally(_FoldTally):
    def __init__(self, reducer: UserReducer) -> None:
        super().__init__(reducer)
        self.states: dict[int, Any] = {}

    def add(self, position: int, value: Any, key: int = 0) -> bool:
        self._fold(key, self.note(value))
        return False

    def _fold(self, key: int, value: Any) -> None:
        self.states[key] = self.reducer.combine(self.states[key], value) if key in self.states else value

    def merge(self, other: Self) -> None:
        self.samples = (self.samples + other.samples)[:SAMPLES]
        for key, state in other.states.items():
            self._fold(key, state)

    def result(self, shape: Shape = ()) -> Any:
        return self.deliver(self.states, shape)
