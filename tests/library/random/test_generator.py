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


def test_parameters_at_their_limits():
    rng = fresh()
    assert (rng.poisson(0), rng.binomial(0, 0.3), rng.binomial(7.9, 1), rng.binomial(2**62, 0)) == (
        0,
        0,
        7,
        0,
    )
    assert type(rng.poisson()) is type(rng.binomial(3, 0.5)) is type(rng.choice(3)) is int
    assert (rng.gamma(0), rng.gamma(1e300), rng.gamma(np.inf)) == (0, 1e300, np.inf)
    assert np.isnan(rng.gamma(np.nan))
    assert set(rng.beta(5e-324, 5e-324, 20)) == {0, 1}


def test_the_populations_of_choice():
    rng, rows = fresh(), np.arange(6).reshape(3, 2)
    assert rng.choice(rows, (4, 5)).shape == (4, 5, 2)
    assert rng.choice(rows, p=[0, 0, 1]).tolist() == [4, 5]
    assert sorted(rng.choice(range(9, 0, -3), 3, replace=False)) == [3, 6, 9]
    assert rng.choice(["heads", "tails"], p=np.float32([0, 1])) == "tails"
    assert rng.choice(0, 0).shape == rng.choice([], 0).shape == (0,)


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[0, 1], [1, 1]], [[-1, 0], [0, 1]]])
def test_a_matrix_that_is_no_covariance(cov):
    with pytest.raises(ValueError, match="not symmetric positive-semidefinite"):
        fresh().multivariate_normal([0, 0], cov)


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
        (lambda rng: rng.lognormal(0, -1), ValueError, "sigma < 0"),
        (lambda rng: rng.gamma(-1), ValueError, "shape < 0"),
        (lambda rng: rng.gamma(1, -1), ValueError, "scale < 0"),
        (lambda rng: rng.beta(1, 0), ValueError, "b <= 0"),
        (lambda rng: rng.standard_t(0), ValueError, "df <= 0"),
        (lambda rng: rng.poisson(np.nan), ValueError, "lam < 0 or lam is NaN"),
        (lambda rng: rng.poisson(9.2233720065e18), ValueError, "lam value too large"),
        (lambda rng: rng.binomial(-1, 0.5), ValueError, "n < 0"),
        (lambda rng: rng.binomial(1, 1.5), ValueError, "p < 0, p > 1 or p is NaN"),
        (lambda rng: rng.choice(0), ValueError, "a must be a positive integer"),
        (lambda rng: rng.choice(2.0), ValueError, "a must be a sequence or an integer"),
        (lambda rng: rng.choice([]), ValueError, "a cannot be empty"),
        (lambda rng: rng.choice(2, 3, False), ValueError, "larger sample than population"),
        (lambda rng: rng.choice(2, 2, False, [1, 0]), ValueError, "Fewer non-zero entries"),
        (lambda rng: rng.choice(2, p=[[0.5], [0.5]]), ValueError, "p must be 1-dimensional"),
        (lambda rng: rng.choice(2, p=[1]), ValueError, "a and p must have same size"),
        (lambda rng: rng.choice(2, p=[np.nan, 1]), ValueError, "contain NaN"),
        (lambda rng: rng.choice(2, p=[-1, 2]), ValueError, "not non-negative"),
        (lambda rng: rng.choice(2, p=[0.5, 0.5001]), ValueError, "do not sum to 1, but to 1.0001"),
        (lambda rng: rng.multivariate_normal([0], np.eye(2)), ValueError, "must have same length"),
        (lambda rng: rng.multivariate_normal([0], [1]), ValueError, "2 dimensional and square"),
    ],
)
def test_bad_arguments_raise_as_in_numpy(draw, error, message):
    with pytest.raises(error):
        draw(np.random.default_rng(0))
    with pytest.raises(error, match=message):
        draw(fresh())
