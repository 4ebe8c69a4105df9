"""Reducers from the user's side: whole jobs in simulation, and map-reduces inside a mapper as loops."""

import dataclasses
import math

import numpy as np
import pytest
from bits import assert_same_bits
from fpga_operands import edges, random_values

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.interpreter import Interpreter

pytestmark = pytest.mark.suite("fpga")

RNG = np.random.default_rng(1)
FLOATS = (RNG.standard_normal(3000) * 10.0 ** RNG.integers(-20, 20, 3000)).astype(np.float32)
INTEGERS = RNG.integers(-1000, 1000, 3000, np.int32)


def affine(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def test_every_kind_of_reducer_gives_the_cpus_bits_on_several_cores():
    def mapper(x, n):
        return {
            "stats": x,
            "argmax": n,
            "top": x,
            "histogram": n,
            "keyed": (n & 7, x),
            "product": (n & 3, n | 1),
            "affine": (np.uint8(n | 1), np.uint8(n >> 2)),
        }

    reducers = {
        "stats": ff.stats,
        "argmax": ff.argmax,
        "top": ff.top(3),
        "histogram": ff.histogram(64, (-512, 512)),
        "keyed": ff.by_key((ff.mean, ff.min), keys=8),
        "product": ff.by_key(ff.reducer(lambda a, b: a * b, np.int32(1)), keys=4),
        "affine": ff.reducer(affine, (np.uint8(1), np.uint8(0))),
    }
    job = ff.Job(mapper, reducers)
    with np.errstate(over="ignore"):
        assert_same_bits(
            job(FLOATS, INTEGERS, on=ff.fpga(cores=2, stalls=0.2)), job(FLOATS, INTEGERS, on="cpu")
        )


def test_a_reducer_that_overflows_raises():
    job = ff.Job(lambda n: n if n % 3 else None, ff.reducer(lambda a, b: a + b, 0))
    assert job(range(5, 900), on="fpga") == sum(n for n in range(5, 900) if n % 3)
    with pytest.raises(OverflowError):
        job(range(2**55, 2**55 + 900), on="fpga")


def test_a_reducer_may_hold_a_map_reduce():
    larger = ff.reducer(lambda a, b: ff.mapreduce(lambda n: n, ff.max, (a, b)), np.int32(-1000))
    assert ff.mapreduce(lambda n: n, larger, INTEGERS, on="fpga") == INTEGERS.max()


@pytest.mark.parametrize(
    ("reducer", "message"),
    [
        (ff.by_key(ff.sum, keys=10_000), r"10,000 keys\n.*room for 4,\d\d\d such keys"),
        (ff.top(1000), r"ff.top\(1000\)\n.*comparator"),
    ],
    ids=["keys", "top"],
)
def test_what_is_too_large_is_refused_at_the_users_line(reducer, message):
    with pytest.raises(
        ff.CompileError, match=rf"(?s)test_hardware_reducers.py:\d+: .* hardware of {message}"
    ):
        ff.mapreduce(lambda n, x: (n, x), reducer, INTEGERS, FLOATS, on="fpga")


def test_an_inner_sum_is_exact_in_hardware():
    rows = FLOATS[:60].reshape(12, 5)
    got = ff.mapreduce(lambda row: ff.mapreduce(lambda x: x, ff.sum, row), ff.collect, rows, on="fpga")
    assert got.tolist() == [math.fsum(row) for row in rows]


def test_an_inner_sum_of_too_many_values_raises_and_does_not_wrap(monkeypatch):
    from fanfold.devices.fpga.accumulators import spread

    # As if it had had 2**31 - 3 of these already.
    largest = 2**32 - 1
    monkeypatch.setattr(spread._Lowering, "_begin", lambda *_: (spread._i64((2**31 - 3) * largest),))
    job = ff.Job(lambda n: ff.mapreduce(lambda k: np.uint32(largest), ff.sum, range(n)), ff.collect)
    assert job(range(3, 4), on="fpga").tolist() == [2**31 * largest]
    with pytest.raises(OverflowError, match=r"at most 2\*\*31 values") as caught:
        job(range(9), on="fpga")
    assert "record 4" in "".join(caught.value.__notes__)


class Looping(Interpreter):
    def load(self, plan):
        from fanfold.devices.fpga.accumulators import lower_spreads

        kernel = lower_spreads(plan.kernel)
        assert not any(isinstance(statement, ir.Spread) for statement in ir.walk(kernel.body))
        return super().load(dataclasses.replace(plan, kernel=kernel))


def twice_if_positive(x):
    for _ in range(1 + (x > 0)):
        if x != 1:
            yield x


@pytest.mark.parametrize("type", [Type.F32, Type.F64, Type.I8, Type.I64, Type.U64], ids=str)
@pytest.mark.parametrize("reducer", [(ff.mean, ff.count, ff.min, ff.argmax), ff.first], ids=["all", "first"])
def test_an_inner_map_reduce_means_the_same_as_a_loop(type, reducer):
    rows = np.concatenate([edges(type), random_values(np.random.default_rng(2), 60, type)])[:60].reshape(
        12, 5
    )
    job = ff.Job(lambda row: ff.mapreduce(twice_if_positive, reducer, row), ff.collect)
    assert_same_bits(job(rows, on=Looping(optimized=True)), job(rows, on=Interpreter()))


def test_an_inner_search_stops_before_the_record_that_would_fail():
    def inner(n):
        return ff.mapreduce(
            lambda d: ff.mapreduce(lambda k: k, ff.sum, range(d)) // (3 - d) > n, ff.any, range(9)
        )

    assert ff.mapreduce(inner, ff.collect, range(-1, 1), on=Looping()).tolist() == [True, True]
    with pytest.raises(ZeroDivisionError):
        ff.mapreduce(inner, ff.collect, range(2), on=Looping())
