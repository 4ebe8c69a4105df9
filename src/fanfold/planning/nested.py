"""What `ff.mapreduce`, `ff.product` and `ff.trials` mean inside a compiled mapper. All kernel language.

An input becomes a pair: its length, or None if it is endless, and a function from an index to arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from types import GeneratorType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fanfold.compiler.intrinsics import at, static, tabulate
from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.errors import CompileError, InputError
from fanfold.inputs.products import Product, product
from fanfold.inputs.trials import Trials, trials
from fanfold.library.random import GENERATORS, new_generator
from fanfold.planning.call import Overloads
from fanfold.reducers.collection import Collect
from fanfold.reducers.groups import Group
from fanfold.reducers.nested import CONSTRUCTORS, nested_result

_Walk: TypeAlias = tuple[int | None, Callable[[int], tuple[Any, ...]]]
_ONE_NUMBER = "inside a mapper, ff.collect needs its mapper to return one number for every record"


class _Product(NamedTuple):
    inputs: tuple[Any, ...]


class _Trials(NamedTuple):
    length: int | None
    seed: np.uint64
    generator: str


def mapreduce(
    mapper: Callable[..., Any], reducer: Any, *inputs: Any, params: Any = None, **options: Any
) -> Any:
    if len(options) > 0:
        raise CompileError("inside a mapper, ff.mapreduce takes no option but params")
    if len(inputs) == 0:
        raise CompileError("ff.mapreduce needs at least one input")
    walks = [_walk(each) for each in inputs]
    count = None
    for length, _ in walks:
        if count is None:
            count = length
        elif length is not None and length != count:
            raise InputError(f"the inputs have unequal lengths: {count}, {length}")
    if count is None:
        raise CompileError(
            "inside a mapper, ff.mapreduce cannot take an endless input. Give ff.trials a count."
        )

    def apply(records: list[tuple[Any, ...]]) -> Any:
        arguments: tuple[Any, ...] = ()
        for record in records:
            arguments = arguments + record
        if params is None:
            return mapper(*arguments)
        return mapper(*arguments, **params)

    def values_at(index: int) -> Any:
        return apply([record(index) for _, record in walks])

    if not isinstance(reducer, Collect):
        return nested_result(reducer, count, values_at)
    if len(inputs) > 1 or not isinstance(inputs[0], (Product, _Product)):
        return _collected((count,), values_at)
    # An axis for each factor, so that no index need be divided.
    factors = [_walk(each) for each in inputs[0].inputs]
    return _collected(
        tuple([length for length, _ in factors]),
        lambda *indexes: apply([factors[axis][1](index) for axis, index in enumerate(indexes)]),
    )


def _collected(shape: tuple[Any, ...], value_at: Callable[..., Any]) -> Any:
    """A local array, so there has to be one number for each record."""

    def element(*indexes: int) -> Any:
        value = value_at(*indexes)
        if isinstance(value, (GeneratorType, tuple, list, dict, np.ndarray, bytes, str)):
            raise CompileError(_ONE_NUMBER)
        if value is None:
            raise InputError(_ONE_NUMBER)
        return value

    return tabulate(shape, element).reshape(-1)


def call(job: Any, *inputs: Any, **options: Any) -> Any:
    return mapreduce(job.mapper, _as_written(job.reducer), *inputs, **options)


def _as_written(reducer: Any) -> Any:
    """A job holds its tuples and dicts of reducers as groups."""
    if not isinstance(reducer, Group):
        return reducer
    members = [_as_written(member) for member in reducer.members]
    if reducer.names is not None:
        return {static(name): members[number] for number, name in enumerate(reducer.names)}
    return tuple(members) if reducer.cls is tuple else reducer.cls(*members)


def _product(*inputs: Any) -> _Product:
    if len(inputs) == 0:
        raise CompileError("ff.product needs at least one input")
    return _Product(inputs)


def _trials(n: Any = None, *, seed: Any = 0, generator: str = "threefry") -> _Trials:
    if static(generator) not in GENERATORS:
        raise CompileError(f"unknown generator {generator!r}")
    if seed < 0 or seed % 1 != 0:
        raise InputError(f"ff.trials needs a seed from 0 to 2**64 - 1, not {seed}.")
    if n is None:
        return _Trials(None, np.uint64(seed), generator)
    length = int(n)
    if length != n or length < 0 or length > MAX_POSITIONS:
        raise InputError(f"ff.trials needs a whole number n from 0 to 2**62, not {n}.")
    return _Trials(length, np.uint64(seed), generator)


OVERLOADS: Overloads = {product: _product, trials: _trials, **CONSTRUCTORS}


def _walk(value: Any) -> _Walk:
    if isinstance(value, (Trials, _Trials)):
        return value.length, lambda index: (new_generator(value.generator, value.seed, index),)
    if isinstance(value, (Product, _Product)):
        walk = _walk(value.inputs[0])
        for factor in value.inputs[1:]:
            walk = _pairs(walk, _walk(factor))
        return walk
    kind = type(value)  # which raises for a column's None, where isinstance would leave a path
    if issubclass(kind, np.ndarray):
        return len(value), lambda index: (at(value, index),)
    if issubclass(getattr(kind, "stands_for", kind), (range, list, tuple)):
        return len(value), lambda index: (value[index],)
    raise CompileError("inside a mapper, ff.mapreduce takes arrays, ranges, lists, ff.product and ff.trials")


def _pairs(outer: _Walk, inner: _Walk) -> _Walk:
    (outer_length, outer_record), (count, inner_record) = outer, inner
    if count is None:
        raise CompileError("only the first input of ff.product may be endless. Give ff.trials a count.")
    length = None if outer_length is None else outer_length * count
    return length, lambda index: outer_record(index // count) + inner_record(index % count)
