import math

import numpy as np
import pytest

import fanfold as ff

INTEGERS = [np.int8, np.uint8, np.int16, np.uint32, np.int32, np.int64, np.uint64]


def edges(dtype):
    info = np.iinfo(dtype)
    return np.array(sorted({info.min, info.min + 1, 0, 1, 3, 7, info.bits, info.max - 1, info.max}), dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(agrees, dtype):
    def everything(a, b):
        divisor = b | 1
        return (
            a + b,
            a - b,
            a * b,
            a // divisor,
            a % divisor,
            a << b,
            a >> b,
            ~a,
            -a,
            abs(a),
            a**3,
            a / divisor,
        )

    agrees(everything, ff.product(edges(dtype), edges(dtype)))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.uint8, np.int8),
        (np.int32, np.uint32),
        (np.int16, np.float32),
        (np.int32, np.float32),
        (np.bool_, np.uint8),
    ],
)
def test_promotion(agrees, left, right):
    agrees(
        lambda a, b: (a + b, a * b, a < b),
        ff.product(np.array([0, 1, 100]).astype(left), np.array([2, 127], right)),
    )


def test_python_numbers_are_weak(agrees):
    agrees(
        lambda x, n: (x * 0.1, x + n, x < 0.1, 1 / (x + 1)), np.array([0.1, 2.5], np.float32), [3, 2**40 + 1]
    )
    agrees(lambda b: (b + 200, b * 0.5, b / 300, b < 1000, b == -1), edges(np.uint8))


def test_numpy_bools(agrees):
    flags = np.array([False, True])
    agrees(lambda a, b: (a + b, a * b, a & b, ~a, a + 1, a < b, a / 2), ff.product(flags, flags))


def test_signed_and_unsigned_compare_exactly(agrees):
    agrees(
        lambda a, b: (a < b, a <= b, a == b, a != b, b < a, a < 2**64),
        ff.product(edges(np.uint64), edges(np.int64)),
    )


def test_casts(agrees):
    agrees(
        lambda n: (np.uint8(n), n.astype(np.int16), np.float32(n), int(n), float(n), np.bool_(n)),
        edges(np.int64),
    )
    agrees(lambda x: (np.int32(x), np.float32(x), x.item(), x.view(np.uint64)), np.array([-2.9, 0.1, 2e9]))


def test_math_gives_floats_and_numpy_keeps_the_type(agrees):
    agrees(
        lambda x: (math.sqrt(x), np.sqrt(x), ff.math.exp(x), np.floor(x), np.square(x)),
        np.float32([0.3, 2, 9]),
    )
    agrees(lambda x, y: (np.sqrt(x) * y, ff.math.sqrt(x) * y), [0.3, 2.0], np.float32([0.3, 7]))


def test_ufuncs_of_operators(agrees):
    def by_name(a, b):
        return (
            np.add(a, b),
            np.power(a, 2),
            np.less(a, b),
            np.logical_or(a, b),
            np.where(a > b, a, 0.5),
            np.abs(a),
        )

    agrees(by_name, np.int32([-3, 0, 5]), [1, 0, 2])


def test_types_can_be_asked_for(agrees):
    agrees(lambda x: (type(x)(0.1), isinstance(x, float), x.dtype == np.float32, x.itemsize), np.float32([1]))


def test_a_python_int_has_to_fit(fails):
    assert "256 out of bounds for uint8" in fails(
        OverflowError, 6, lambda n: np.uint8(1) + n, range(250, 260)
    )
    fails(OverflowError, 1, lambda n: np.uint64(n), [0, -1])
