"""The quick decorator makes what the standard one does."""

import copy
import dataclasses
import inspect
from typing import ClassVar

import pytest

from fanfold import structs


def behaviour(decorator, options):
    @decorator(**options)
    class Base:
        kind: ClassVar[str] = "base"
        field1: float
        name: str = "x"

    @decorator(**options)
    class Derived(Base):
        items: tuple = dataclasses.field(default_factory=tuple)
        note: str = dataclasses.field(default="", compare=False, repr=False)

        def __post_init__(self):
            if self.field1 < 0:
                raise ValueError

    def outcome(action):
        try:
            return action()
        except Exception as error:
            return type(error)

    one = Derived(1.0, note="a")
    actions = [
        lambda: (repr(one), repr(Base(2.0)), dataclasses.astuple(one), Derived.__match_args__),
        lambda: list(inspect.signature(Derived).parameters),
        lambda: [one == other for other in (Derived(1.0), Derived(1.0, "y"), Base(1.0), one, None)],
        lambda: hash(one) == hash(Derived(1.0)),
        lambda: dataclasses.astuple(copy.deepcopy(dataclasses.replace(one, items=(1,)))),
        lambda: Derived(-1.0),
        lambda: Derived(),
        lambda: hasattr(one, "__dict__"),
        lambda: setattr(one, "name", "z"),
        lambda: delattr(Base(1.0), "name"),
    ]
    return list(map(outcome, actions))


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize("eq", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_it_behaves_as_the_standard_decorator(frozen, eq, slots):
    options = {"frozen": frozen, "eq": eq, "slots": slots}
    assert behaviour(structs.dataclass, options) == behaviour(dataclasses.dataclass, options)
