"""In a mapper, `math.*` and `np.*` mean ff.math."""

import math

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold import math as fm
from fanfold.devices.interpreter import Interpreter

UNARY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh".split()
INVERSES = "asin acos atan asinh acosh atanh".split()
BINARY = "pow atan2 hypot fmod".split()


def run(function, arguments):
    mapper = (lambda x: function(x)) if len(arguments) == 1 else (lambda x, y: function(x, y))
    return ff.mapreduce(mapper, ff.collect, *arguments, on=Interpreter())


def arguments_for(name):
    arguments = np.random.default_rng(0).random((2 if name in BINARY else 1, 16), np.float32)
    return arguments + 1 if name == "acosh" else arguments


@pytest.mark.parametrize("name", [*UNARY, *INVERSES, *BINARY, "erf", "erfc"])
def test_the_math_module_computes_in_float64(name):
    arguments = arguments_for(name)
    assert_same_bits(run(getattr(math, name), arguments), getattr(fm, name)(*arguments.astype(float)))


@pytest.mark.parametrize("name", [*UNARY, *INVERSES, *BINARY, "floor", "ceil", "trunc", "rint"])
def test_numpy_keeps_float32(name):
    arguments = arguments_for(name)
    assert_same_bits(run(getattr(np, name), arguments), getattr(fm, name)(*arguments))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_operators(real):
    x, y = np.random.default_rng(0).uniform(0, 9, (2, 16)).astype(real)
    results = ff.mapreduce(lambda x, y: (x**y, -x // y, -x % y), ff.collect, x, y, on=Interpreter())
    assert_same_bits(results, (fm.pow(x, y), -x // y, -x % y))
