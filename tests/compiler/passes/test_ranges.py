"""Checks that cannot fail are dropped, and those that can are kept."""

import numpy as np
import pytest
from handmade import Sketch, opcodes, optimized_job, statements

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.interpreter import Interpreter

A = np.arange(40.0)


def failures(kernel):
    return {check.failure.exception for check in statements(kernel, ir.Check)}


def forward(i, *, a):
    return sum(a[j] for j in range(len(a)))


def backward(i, *, a):
    return sum(a[j] + a[len(a) - 1 - j] for j in range(len(a) - 1, -1, -1))


def neighbours(i, *, a):
    return sum(a[j - 1] * a[j + 1] for j in range(1, len(a) - 1))


def strided(i, *, a):
    return sum(a[j] for j in range(0, len(a), 2)) + sum(a[j - 1] for j in range(1, len(a), 3))


def pairs(i, *, a):
    return sum(a[j] * a[k] for j in range(min(len(a), 5)) for k in range(j + 1, len(a)))


def triangle(i, *, a):
    return sum(a[k] for j in range(len(a)) for k in range(j))


def guarded(i, *, a):
    return a[i] if 0 <= i < len(a) else 0.0


def wrapped(i, *, a):
    return a[i % len(a)] if len(a) else 0.0


def scanning(i, *, a):
    j = 0
    while j < len(a) and a[j] < i:
        j += 1
    return j


def breaking(i, *, a):
    j = 0
    while j < len(a):
        if a[j] > i:
            break
        j += 1
    return j


@pytest.mark.parametrize(
    "mapper", [forward, backward, neighbours, strided, pairs, triangle, guarded, wrapped, scanning, breaking]
)
def test_indexes_that_are_in_bounds_are_not_checked(mapper):
    kernel = optimized_job(mapper, ff.collect, [3, -1, 77], a=A)
    assert failures(kernel) == set()
    assert "wrap_index" not in opcodes(kernel)


def one_past(i, *, a):
    return sum(a[j + 1] for j in range(len(a)))


def one_more_step(i, *, a):
    j = total = 0
    while j <= len(a):
        total += a[j]
        j += 1
    return total


def moved_after_the_test(i, *, a):
    j = total = 0
    while j < len(a):
        j += 1
        total += a[j]
    return total


def another_length(i, *, a):
    short = a[:7]
    return sum(short[j] for j in range(len(a)))


def falling(i, *, a):
    j = 3
    for _ in range(50):
        j -= 1
    return a[j]


def grown_in_a_local(i, *, a):
    cells = [0] * 100
    for j in range(99):
        cells[j + 1] = cells[j] + 1
    return (1.0, 2.0, 3.0, 4.0, 5.0)[cells[50 + i]]


@pytest.mark.parametrize(
    "mapper", [one_past, one_more_step, moved_after_the_test, another_length, falling, grown_in_a_local]
)
def test_indexes_that_are_not_still_raise(mapper):
    with pytest.raises(IndexError):
        ff.mapreduce(mapper, ff.sum, range(1), params={"a": A}, on=Interpreter(optimized=True))


def test_a_count_of_steps_cannot_overflow():
    def steps(i, *, a):
        below = halvings = 0
        for x in a:
            if x < i:
                below += 1
        while i > 0:
            i //= 2
            halvings += 1
        return below, halvings

    assert failures(optimized_job(steps, ff.collect, range(5), a=A)) == set()


def test_a_value_that_doubles_can():
    def doubled(i):
        for _ in range(100):
            i += i
        return i

    with pytest.raises(OverflowError):
        ff.mapreduce(doubled, ff.sum, range(2), on=Interpreter(optimized=True))


def test_a_float_between_limits_can_only_be_nan():
    def bin_of(x):
        return None if x < 0 or x >= 1 else (int(x * 100), 1)

    kernel = optimized_job(bin_of, ff.by_key(ff.sum, keys=100), np.array([-1, 0, 0.5, 1 - 2**-53, 1]))
    assert failures(kernel) == {ValueError}


def test_a_random_index_is_in_bounds():
    def pick(rng):
        return (2, 3, 5, 7, 11, 13)[int(rng.random(dtype=np.float32) * 6)]

    assert failures(optimized_job(pick, ff.collect, ff.trials(5))) == set()


@pytest.mark.parametrize("promised", [False, True])
def test_a_device_may_promise_that_an_argument_is_small(promised):
    k = Sketch()
    n = k.argument(Type.I64, 1000)
    k.require(k.op("not", k.op("mul_overflows", n, n)))
    assert bool(failures(k.optimized({n: (0, 2**31 - 1)} if promised else None))) != promised
