"""`ff.product`: every combination of the records of several inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.source import Source
from fanfold.results.brief import call
from fanfold.structs import dataclass


@dataclass(frozen=True, eq=False)
class Product:
    """The inputs as they were given: like any others, they are read when a job runs."""

    inputs: tuple[Any, ...]

    def __repr__(self) -> str:
        return call("product", *self.inputs)


def product(*inputs: Any) -> Product:
    """Every combination of the inputs' records, the last input fastest, as separate arguments."""
    if not inputs:
        raise ArgumentError("ff.product needs at least one input.")
    return Product(inputs)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each record of `outer` with each of the `count` records of `inner`."""

    outer: Source
    inner: Source
    count: int
    length: int | None

    @property
    def types(self) -> tuple[str, ...]:
        return self.outer.types + self.inner.types

    def record(self, position: int) -> tuple[Any, ...]:
        return self.outer.record(position // self.count) + self.inner.record(position % self.count)


def product_source(factors: Sequence[Source]) -> Source:
    source = factors[0]
    for factor in factors[1:]:
        if factor.length is None:
            raise InputError("only the first input of ff.product may be endless. Give ff.trials a count.")
        length = None if source.length is None and factor.length else (source.length or 0) * factor.length
        source = Pairs(source, factor, factor.length, length)
    if (source.length or 0) > MAX_POSITIONS:
        raise InputError(
            f"ff.product has about 2**{math.log2(source.length or 1):.1f} combinations: "
            "a job has at most 2**62 records."
        )
    return source
