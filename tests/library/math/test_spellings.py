"""In a mapper, `math.*` and `np.*` mean ff.math."""

import math

import numpy as np
import pytest
import scipy.special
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
    arguments = np.random.default_rng(0).random((2 if name in (*BINARY, "logaddexp") else 1, 16), np.float32)
    return arguments + 1 if name == "acosh" else arguments


@pytest.mark.parametrize("name", [*UNARY, *INVERSES, *BINARY, "erf", "erfc", "lgamma"])
def test_the_math_module_computes_in_float64(name):
    arguments = arguments_for(name)
    assert_same_bits(run(getattr(math, name), arguments), getattr(fm, name)(*arguments.astype(float)))


@pytest.mark.parametrize("name", [*UNARY, *INVERSES, *BINARY, "floor", "ceil", "trunc", "rint", "logaddexp"])
def test_numpy_keeps_float32(name):
    arguments = arguments_for(name)
    assert_same_bits(run(getattr(np, name), arguments), getattr(fm, name)(*arguments))


@pytest.mark.parametrize("name", ["erf", "erfc", "gammaln", "ndtr", "log_ndtr", "ndtri", "expm1", "log1p"])
def test_scipy_keeps_float32(name):
    arguments, ours = arguments_for(name), getattr(fm, name.replace("gammaln", "lgamma"))
    assert_same_bits(run(getattr(scipy.special, name), arguments), ours(*arguments))


@pytest.mark.parametrize("name", ["expit", "log_expit", "logit", "xlogy", "xlog1py"])
def test_scipys_formulas(name):
    function = getattr(scipy.special, name)
    values = [-800, -1, 0, 1e-9, 0.5 + 1e-9, 0.8, 1, 50, np.inf, np.nan]
    arguments = np.reshape(np.meshgrid(*[values] * function.nin), (function.nin, -1))
    np.testing.assert_allclose(run(function, arguments), function(*arguments), rtol=1e-15)


def test_the_rest_of_scipy_is_refused_with_a_list():
    with pytest.raises(ff.CompileError, match=r"(?s)call of scipy\.special\.j0\(\).*gammaln"):
        run(scipy.special.j0, arguments_for("j0"))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_operators(real):
    x, y = np.random.default_rng(0).uniform(0, 9, (2, 16)).astype(real)
    results = ff.mapreduce(lambda x, y: (x**y, -x // y, -x % y), ff.collect, x, y, on=Interpreter())
    assert_same_bits(results, (fm.pow(x, y), -x // y, -x % y))


def test_constant_powers_of_two_are_those_of_pow(on):
    def powers(two):
        constants = 2.0**-1022, 2**-3, 2.0**1022, 2.0**-1074, 2.0**0.5, np.float32(2) ** -126
        return constants, (
            two**-1022,
            two**-3,
            two**1022,
            two**-1074,
            math.sqrt(two),
            np.float32(two) ** -126,
        )

    constants, computed = ff.mapreduce(powers, ff.first, [2.0], on=on)
    assert constants == computed == (*[math.ldexp(1, k) for k in (-1022, -3, 1022, -1074)], 2**0.5, 2**-126)
