"""`ff.trials`: a random generator for each record."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fanfold.compiler.ir import MAX_POSITIONS
from fanfold.errors import ArgumentError, InputError
from fanfold.library import random
from fanfold.library.random import GENERATORS
from fanfold.results.brief import call
from fanfold.structs import dataclass


@dataclass(frozen=True)
class Trials:
    length: int | None
    seed: np.uint64
    generator: str
    types = ("Generator",)

    def __repr__(self) -> str:
        length = [] if self.length is None else [self.length]
        generator = None if self.generator == "threefry" else self.generator
        return call("trials", *length, seed=self.seed, generator=generator)

    def record(self, position: int) -> tuple[Any, ...]:
        return (random.new_generator(self.generator, self.seed, position),)


def trials(n: float | None = None, *, seed: int = 0, generator: str = "threefry") -> Trials:
    """`n` random generators, whose streams depend on nothing but the seed and their own index.

    With no `n` the trials are endless, or as many as the records of the inputs beside them.
    `generator` is "threefry", "threefry13", "philox" or "taus88".
    """
    length = None if n is None else _whole("n", n)
    if length is not None and not 0 <= length <= MAX_POSITIONS:
        raise InputError(f"ff.trials needs n from 0 to 2**62, not {n!r}.")
    if not 0 <= _whole("seed", seed) < 2**64:
        raise InputError(f"ff.trials needs a seed from 0 to 2**64 - 1, not {seed!r}.")
    if not isinstance(generator, str) or generator not in GENERATORS:
        raise InputError(f"unknown generator {generator!r}. Choose from {', '.join(map(repr, GENERATORS))}.")
    return Trials(length, np.uint64(int(seed)), generator)


def _whole(name: str, number: Any) -> int:
    if isinstance(number, float | np.floating):
        if not float(number).is_integer():
            raise InputError(f"ff.trials needs a whole number for {name}, not {number!r}.")
        return int(number)
    try:
        return operator.index(number)
    except TypeError:
        raise ArgumentError(f"ff.trials needs an integer for {name}, not {type(number).__name__}.") from None
