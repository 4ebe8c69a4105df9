import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NUMBERS = range(-5, 12)


class Point(NamedTuple):
    x: float
    y: float = 1.0

    @property
    def norm(self):
        return math.sqrt(self.x * self.x + self.y * self.y)

    def scaled(self, factor):
        return Point(self.x * factor, y=self.y * factor)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


@dataclass(frozen=True)
class Line:
    slope: float
    intercept: float = 0.5

    def __call__(self, x):
        return self.slope * x + self.intercept


class Counter:
    step = 3

    def __init__(self, start):
        self.value = start

    def advance(self):
        self.value += self.step


def flexible(a, b=2, /, *rest, scale=10, **named):
    return (a + b + sum(rest) + named.get("extra", 0)) * scale


def test_arguments_of_every_kind(agrees):
    def calls(n):
        options = {"scale": n}
        return flexible(n), flexible(n, 1, 2, 3, scale=2), flexible(*(n, n), **options), flexible(n, extra=n)

    agrees(calls, NUMBERS)


def test_closures_see_later_assignments(agrees):
    def outer(n):
        total = 0

        def add(amount=1):
            nonlocal total
            total += amount * n

        for i in range(n):
            add(i)
        n = 100
        add()
        return total

    agrees(outer, NUMBERS)


def test_functions_as_arguments(agrees):
    def integrate(f, steps):
        return sum(f(i) for i in range(steps))

    agrees(lambda n: integrate(lambda x: integrate(lambda y: x * y, x), n), NUMBERS)
    agrees(lambda n, f: f(n, 3), NUMBERS, f=operator.mul)


def test_partials_methods_and_builtins_as_mappers(agrees):
    agrees(functools.partial(flexible, 4, scale=3), NUMBERS)
    agrees(Line(2.0), NUMBERS)
    agrees(Point(1.0, 2.0).scaled, NUMBERS)
    agrees(abs, NUMBERS)


def test_named_tuples(agrees):
    agrees(lambda n, origin: (Point(n / 2) + origin).scaled(origin.norm), NUMBERS, origin=Point(3.0, 4.0))


def test_dataclasses(agrees):
    agrees(lambda n, line: Line(line.slope * n)(line(n)), NUMBERS, line=Line(0.25, 2.0))


def test_objects_made_in_the_mapper(agrees):
    def count(n):
        counter = alias = Counter(n)
        while alias.value < 9:
            counter.advance()
        return alias.value

    agrees(count, NUMBERS)


def test_dicts_with_constant_keys(agrees):
    def mapper(n, rates):
        both = {"n": n, **rates}
        return sum(both[key] * len(key) for key in both), [value for _, value in both.items()][-1]

    agrees(mapper, NUMBERS, rates={"low": 1, "high": 7})


def test_strings_choose_between_paths(agrees):
    def payoff(x, kind):
        return max(x, 0) if kind.lower() == "call" else (max(-x, 0), x)

    agrees(payoff, NUMBERS, kind="Call")
    agrees(payoff, NUMBERS, kind="put")


def test_an_import_inside_the_mapper(agrees):
    def root(n):
        from math import sqrt

        return sqrt(abs(n))

    agrees(root, NUMBERS)


def test_numpys_errstate_decorator(agrees):
    agrees(np.errstate(all="ignore")(lambda x: 1 / x), np.array([0.0, 2.0]))


def test_annotations_are_ignored(agrees):
    def annotated(n: int) -> float:
        def half(x: float) -> float:
            return x / 2

        result: float = half(n)
        return result

    agrees(annotated, NUMBERS)
