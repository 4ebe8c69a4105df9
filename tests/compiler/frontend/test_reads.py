"""What a mapper reads from outside is never stale, and recompiles only where it has to."""

import gc
import sys
import types
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import fanfold as ff
from fanfold.compiler.frontend import Roots, translate
from fanfold.library.overloads import OVERLOADS

RATE = 2.0
settings = types.ModuleType("settings")
settings.offset = 1


def helper(x):
    return x + 1


class Positions:
    def record(self, position):
        return (position,)


@dataclass
class Model:
    weights: np.ndarray
    bias: float = 0.0
    scale = 1

    def __call__(self, n):
        return self.weights[n] * self.scale + self.bias


def is_reused(mapper, first, second):
    """Whether the kernel for some params serves for others."""
    translation = translate(Roots(Positions(), mapper, first, ff.sum), OVERLOADS)
    assert translation.bind(Roots(Positions(), mapper, first, ff.sum)) is not None
    return translation.bind(Roots(Positions(), mapper, second, ff.sum)) is not None


def test_globals_module_attributes_and_callees(monkeypatch):
    job = ff.Job(lambda n: helper(n) * RATE + settings.offset, ff.sum)
    assert job([4]) == 11
    monkeypatch.setattr(sys.modules[__name__], "RATE", 3.0)
    assert job([4]) == 16
    monkeypatch.setattr(settings, "offset", 0.5)
    assert job([4]) == 15.5
    monkeypatch.setattr(sys.modules[__name__], "helper", lambda x: -x)
    assert job([4]) == -11.5


def test_closures_and_defaults():
    table = np.array([1, 2])

    def mapper(n, factor=10):
        return table[n] * factor

    job = ff.Job(mapper, ff.sum)
    assert job(range(2)) == 30
    table[0] = 5
    assert job(range(2)) == 70
    table = np.array([0.25, 0.25, 9])
    mapper.__defaults__ = (2,)
    assert job(range(2)) == 1


def test_attributes_of_objects_and_their_classes(monkeypatch):
    model = Model(np.ones(2))
    job = ff.Job(model, ff.sum)
    assert job(range(2)) == 2
    model.bias = 1.0
    monkeypatch.setattr(Model, "scale", 5)
    assert job(range(2)) == 12


def test_a_builtin_that_becomes_shadowed(monkeypatch):
    job = ff.Job(lambda n: abs(n), ff.sum)
    assert job([-3]) == 3
    monkeypatch.setitem(globals(), "abs", lambda n: 100)
    assert job([-3]) == 100


def test_items_of_lists_and_dicts():
    short, long, named = [1, 2], [1] * 100, {"a": 1}
    job = ff.Job(lambda n: short[n] + long[n] + named["a"], ff.sum)
    assert job([1]) == 4
    short[1], long[1], named["a"] = 10, 0.5, 100
    assert job([1]) == 110.5


@pytest.mark.parametrize(
    ("first", "second", "reused"),
    [
        (1.0, -2.5, True),
        (1, -(2**63), True),
        (np.float32(1), np.float32(2), True),
        (np.ones(3), np.zeros(1000), True),
        (np.ones((5, 100)), np.zeros((7, 300)), True),
        (np.ones(9)[::2], np.ones(9)[::-3], True),
        (list(range(50)), list(range(70)), True),
        (1, 1.0, False),
        (1, True, False),
        (1, 2**63, False),
        (np.ones(3), np.ones(3, np.float32), False),
        (np.ones(3), np.ones(3, ">f8"), False),
        (np.ones(3), np.ones(6)[::2], False),
        (np.ones((5, 2)), np.ones((5, 3)), False),
        (ff.const(1.0), ff.const(1.0), True),
        (ff.const(0.0), ff.const(-0.0), False),
    ],
)
def test_which_changes_recompile(first, second, reused):
    assert is_reused(lambda n, p: np.sum(p) + n, {"p": first}, {"p": second}) is reused


def test_a_number_that_fixes_a_shape_is_part_of_the_kernel():
    def mapper(n, size, other):
        return np.full(size + 1, other).sum()

    assert is_reused(mapper, {"size": 3, "other": 1}, {"size": 3, "other": 2})
    assert not is_reused(mapper, {"size": 3, "other": 1}, {"size": 4, "other": 1})
    assert [ff.mapreduce(mapper, ff.sum, [0], params={"size": size, "other": 2}) for size in (3, 4)] == [
        8,
        10,
    ]


def test_a_translation_keeps_no_data_alive():
    model = Model(np.ones(4))
    translation = translate(Roots(Positions(), model, {}, ff.sum), OVERLOADS)
    weights = weakref.ref(model.weights)
    del model
    gc.collect()
    assert weights() is None
    assert translation.kernel.arguments
