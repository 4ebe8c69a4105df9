import collections
import dataclasses
import enum
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest

import fanfold as ff

NUMBERS = range(-3, 5)


class Account:
    def __init__(self, balance):
        self.balance = balance

    @property
    def balance(self):
        return self._balance

    @balance.setter
    def balance(self, amount):
        self._balance = max(amount, 0)

    @property
    def is_empty(self):
        return self.balance == 0

    def __add__(self, amount):
        return Account(self.balance + amount)

    def __iadd__(self, amount):
        self.balance += amount
        return self


class Doubling:
    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value)


@dataclass(frozen=True)
class Circle:
    radius: int
    diameter: int = field(init=False)
    centre: list = field(default_factory=lambda: [1, 2])

    def __post_init__(self):
        object.__setattr__(self, "diameter", 2 * self.radius)


@dataclass(slots=True)
class Length:
    metres: int

    def __init__(self, metres):
        self.metres = abs(metres)


class Kilometres(Length):
    def __init__(self, metres):
        self.metres = 1000 * metres


class Point(NamedTuple):
    x: int
    y: int = 1


class Shifted(collections.namedtuple("Shifted", "x y")):
    def __new__(cls, x, y):
        return tuple.__new__(cls, (x + 1, y))


class Kind(enum.Enum):
    CALL = 1
    PUT = -1


def test_an_in_place_operator_changes_the_object(agrees):
    def deposit(n):
        account = same = Account(1)
        account += n
        return same.balance

    agrees(deposit, NUMBERS)


def test_assignments_go_through_the_class(agrees, fails):
    def doubled(n):
        box = Doubling()
        box.value = n
        return box.value

    def emptied(n):
        Account(n).is_empty = True

    def resized(n):
        Circle(n).radius = 1

    agrees(doubled, NUMBERS)
    fails(AttributeError, 0, emptied, NUMBERS)
    fails(dataclasses.FrozenInstanceError, 0, resized, NUMBERS)


def test_a_dataclass_runs_its_real_constructor(agrees):
    agrees(lambda n: (Circle(n).diameter, Circle(n).centre[1], Circle(n, [n, n]).centre[1]), NUMBERS)
    agrees(lambda n: (Length(n).metres, Kilometres(n).metres), NUMBERS)


def test_named_tuples(agrees):
    agrees(lambda n: Point(n)._replace(y=n / 2), NUMBERS)
    agrees(lambda n: Shifted(n, n).x, NUMBERS)
    agrees(lambda item: item.x, [Shifted(1, 2), Shifted(3, 4)])
    agrees(lambda n: n * sys.float_info.epsilon, NUMBERS)


@pytest.mark.parametrize("kind", Kind)
def test_enums(agrees, kind):
    agrees(
        lambda n, kind: (n * kind.value, kind is Kind.CALL, kind == Kind.PUT, kind in (Kind.PUT,)),
        NUMBERS,
        kind=kind,
    )


def test_a_property_that_changes_as_it_is_read(collect):
    class Growing:
        reads = 0

        @property
        def items(self):
            self.reads += 1
            return (1,) * self.reads

    with pytest.raises(ff.CompileError, match="changed its type or shape"):
        collect(lambda n, growing: growing.items[0], NUMBERS, growing=Growing())


def test_a_set_that_the_mapper_makes_serves_only_for_membership(agrees, collect):
    agrees(lambda n: (1 in {n, n % 2}, 1 not in {n, 0}), NUMBERS)
    for mapper in (
        lambda n: len({n, 1}),
        lambda n: sum({n, 1}),
        lambda n: {n, 1} == {1, n},
        lambda n: {n, 1},
    ):
        with pytest.raises(ff.CompileError, match="set"):
            collect(mapper, NUMBERS)
