"""C99's special values, with the platform's library as the witness."""

import functools
import itertools
import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from benchmarks import ulp
from fanfold import math as fm
from fanfold.devices.interpreter import Interpreter
from fanfold.library import math as library

both_types = pytest.mark.parametrize("real", [np.float32, np.float64])

EXACT = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "fmod": np.fmod,
    "remainder": np.remainder,
    "floor_divide": np.floor_divide,
}
WITNESSES = {name: case.quick for name, case in ulp.CASES.items()} | EXACT
WITNESSES["erfc"] = np.vectorize(math.erfc)


def by_mpmath(name):
    """SciPy's are several ULP out, and its gammaln is infinite for the smallest numbers."""
    return np.vectorize(mp.workprec(120)(lambda x: float(ulp.CASES[name].exact(mp.mpf(x))) if x == x else x))


WITNESSES["lgamma"] = lambda x: by_mpmath("lgamma")(np.where(np.isinf(x), 0, x))  # C99: as at a pole
WITNESSES["ndtr"] = by_mpmath("ndtr")
WITNESSES["log_ndtr"] = lambda x: -abs(by_mpmath("log_ndtr")(x))  # mpmath has no -0.0


def special_arguments(name, real):
    info = np.finfo(real)
    odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 2.5, 3, odd, info.max, np.inf]
    values = [np.nan, *sizes, *(-float(size) for size in sizes)]
    arity = getattr(library, name).scalar.__code__.co_argcount
    return np.array(list(itertools.product(values, repeat=arity)), real).T.copy()


def canonical(values):
    return np.where(np.isnan(values), values.dtype.type(np.nan), values)


@both_types
@pytest.mark.parametrize("name", WITNESSES)
def test_special_values(name, real):
    arguments = special_arguments(name, real)
    with np.errstate(all="ignore"):
        expected = canonical(
            WITNESSES[name](*arguments.astype(real if name in EXACT else float)).astype(real)
        )
    results = canonical(getattr(library, name)(*arguments))
    special = (expected == 0) | ~np.isfinite(expected) | (abs(expected) == 1) | (name in EXACT)
    assert_same_bits(results[special], expected[special])
    np.testing.assert_array_max_ulp(results[~special], expected[~special], 3)


@both_types
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_division_is_numpys_and_pythons(name, real):
    def multiples(rng, real, count):
        y = rng.uniform(-1, 1, count).astype(real)
        return np.rint(ulp.magnitudes(0, 60)(rng, real, count)) * y, y

    regions = (*ulp.PLANE, multiples, ulp.pairs(ulp.whole, ulp.whole))
    x, y = np.concatenate([ulp.draw(region, real, 300) for region in regions], axis=1)
    results = getattr(library, name)(x, y)
    with np.errstate(all="ignore"):
        assert_same_bits(results, EXACT[name](x, y))
    if real is np.float64:
        python = {"fmod": math.fmod, "remainder": float.__mod__, "floor_divide": float.__floordiv__}[name]
        assert_same_bits(results.tolist(), list(map(python, x.tolist(), y.tolist())))


@both_types
@pytest.mark.parametrize("name", library.__all__)
def test_compiled_code_has_the_bits_of_plain_python(name, real, compiled):
    function = getattr(library, name)
    arguments, expected = plain_results(name, real)
    assert_same_bits(ff.mapreduce(function, ff.collect, *arguments, on=compiled), expected)


@functools.cache
def plain_results(name, real):
    special = special_arguments(name, real)
    special = special[:, :: 1 + special.shape[1] // 200]
    if name in ulp.CASES:
        drawn = [ulp.draw(region, real, 12) for region in ulp.CASES[name].regions]
    else:
        drawn = [np.random.default_rng(0).normal(0, 9, (len(special), 50)).astype(real)]
    arguments = np.concatenate([special, *drawn], axis=1)
    return arguments, canonical(getattr(library, name)(*arguments))


@both_types
@pytest.mark.parametrize("name", library.__all__)
def test_plain_python_keeps_to_one_type(name, real):
    with np.errstate(all="ignore"):
        for point in plain_results(name, real)[0].T:
            assert type(getattr(library, name).scalar(*point)) is real, point


def test_fma_rounds_once():
    assert fm.fma(1 + 2**-30, 1 - 2**-30, -1) == -(2**-60)
    assert_same_bits(fm.fma(np.float32(1 + 2**-15), 1 - 2**-15, -1), np.float32(-(2**-30)))


def test_results_take_the_type_of_the_arguments():
    assert_same_bits(fm.sqrt(4), 2.0)
    assert_same_bits(fm.sqrt(np.int32(4)), np.float64(2))
    assert_same_bits(fm.pow(np.float32(3), 2.0), np.float32(9))
    assert_same_bits(fm.pow(np.float32([[2], [3]]), np.float32([1, 2])), np.float32([[2, 4], [3, 9]]))


def test_functions_pickle_by_name():
    assert pickle.loads(pickle.dumps(fm.exp)) is fm.exp


@both_types
@pytest.mark.parametrize("name", ["exp", "exp2", "sin", "cos"])
def test_nothing_depends_on_a_value_beyond_its_bound(name, real):
    """The unoptimised interpreter makes junk of such a value."""
    sizes = np.concatenate([np.geomspace(0.3, 1e30, 60), np.linspace(0, 1200, 101), [2.0**17, 2.0**36]])
    arguments = np.concatenate([*special_arguments(name, real), sizes, -sizes]).astype(real)
    function = getattr(library, name)
    results = ff.mapreduce(getattr(fm, name), ff.collect, arguments, on=Interpreter())
    assert_same_bits(results, canonical(function(arguments)))
