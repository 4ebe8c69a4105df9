"""Arguments, result types and errors follow numpy.random.Generator."""

import numpy as np
import pytest

from fanfold.library.random import new_generator

FLOAT_METHODS = ["random", "uniform", "standard_normal", "normal", "standard_exponential", "exponential"]

pytestmark = pytest.mark.filterwarnings("error")


def fresh():
    return new_generator("threefry", np.uint64(1), 2)


@pytest.mark.parametrize("method", FLOAT_METHODS)
def test_a_float_is_pythons_unless_a_dtype_is_given(method):
    draw = getattr(fresh(), method)
    assert type(draw()) is float
    assert type(draw(dtype=np.float32)) is np.float32
    assert type(draw(dtype="float32")) is np.float32
    assert type(draw(dtype=float)) is np.float64


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", int])
def test_an_integer_is_pythons_unless_a_dtype_is_given(dtype):
    assert type(fresh().integers(2)) is int
    assert type(fresh().integers(2, dtype=dtype)) is np.dtype(dtype).type


@pytest.mark.parametrize("method", FLOAT_METHODS)
@pytest.mark.parametrize("size", [0, 1, 5, (2, 3), [2, 1, 2], np.int64(3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_holds_single_draws_in_order(method, size, dtype):
    values = getattr(fresh(), method)(size=size, dtype=dtype)
    single = getattr(fresh(), method)
    assert (values.shape, values.dtype) == (np.empty(size).shape, dtype)
    assert values.ravel().tolist() == [single(dtype=dtype) for _ in range(values.size)]


def test_array_parameters_broadcast_with_a_draw_for_each_element():
    loc, scale = np.array([[0.0], [10.0]]), [1.0, 2.0, 3.0]
    assert np.array_equal(fresh().normal(loc, scale), loc + scale * fresh().standard_normal((2, 3)))
    assert np.array_equal(fresh().normal(loc, 2, (4, 2, 3)), loc + 2 * fresh().standard_normal((4, 2, 3)))
    single = fresh()
    assert fresh().integers([3, 500, 70_000]).tolist() == [single.integers(n) for n in (3, 500, 70_000)]


def test_the_bounds_of_integers():
    assert set(fresh().integers(3, size=99)) == {0, 1, 2}
    assert set(fresh().integers(-1, 1, 99, endpoint=True)) == {-1, 0, 1}
    assert set(fresh().integers(np.int8(-2), np.uint64(0), 99)) == {-2, -1}
    assert set(fresh().integers(2**64 - 2, 2**64, 99, np.uint64)) == {2**64 - 2, 2**64 - 1}
    assert fresh().integers(5, 5, endpoint=True) == 5


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda rng: rng.integers(3, 3), ValueError, "low >= high"),
        (lambda rng: rng.integers(0), ValueError, "low >= high"),
        (lambda rng: rng.integers(4, 3, endpoint=True), ValueError, "low > high"),
        (lambda rng: rng.integers(-1, 3, dtype=np.uint64), ValueError, "low is out of bounds for uint64"),
        (lambda rng: rng.integers(129, dtype=np.int8), ValueError, "high is out of bounds for int8"),
        (lambda rng: rng.integers(2**63, endpoint=True), ValueError, "high is out of bounds for int64"),
        (lambda rng: rng.integers(3, dtype=float), TypeError, "Unsupported dtype float64"),
        (lambda rng: rng.random(dtype=np.float16), TypeError, "Unsupported dtype float16"),
        (lambda rng: rng.random(-1), ValueError, "negative"),
        (lambda rng: rng.random(2.0), TypeError, "integer"),
        (lambda rng: rng.uniform(1, 0), ValueError, "high - low < 0"),
        (lambda rng: rng.uniform(-1e308, 1e308), OverflowError, "range exceeds valid bounds"),
        (lambda rng: rng.normal(0, [1, -1]), ValueError, "scale < 0"),
        (lambda rng: rng.normal([0, 0, 0], [1, 1]), ValueError, "shape mismatch"),
        (lambda rng: rng.normal([0, 0, 0], size=1), ValueError, "not compatible"),
        (lambda rng: rng.exponential(-1), ValueError, "scale < 0"),
    ],
)
def test_bad_arguments_raise_as_in_numpy(draw, error, message):
    with pytest.raises(error):
        draw(np.random.default_rng(0))
    with pytest.raises(error, match=message):
        draw(fresh())
