"""Branches, loops, checks, spreads and cancellation."""

import ctypes
import threading

import numpy as np
import pytest
from cpu_sketches import Sketch, assert_agree, awkward, on_cpu, run

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE, constant
from fanfold.compiler.types import Type
from fanfold.devices.protocol import Cancelled, Span

COUNT = 150
SPANS = [(70, COUNT), (0, 1), (1, 70)]
ZERO = constant(Type.I64, 0)


@pytest.mark.parametrize("positions", [None, 1, 3])
def test_lanes_leave_a_loop_at_different_times(positions):
    k = Sketch()

    def collatz(_, n, steps, odd):
        is_odd = k("eq", k("and", n, 1), 1)
        (n,) = k.branch(is_odd, lambda: [k("add", k("mul", n, 3), 1)], lambda: [k("floordiv", n, 2)])
        return k("ne", n, 1), n, k("add", steps, 1), k("xor", odd, is_odd)

    k.collect(*k.loop(None, [k("add", k.position, 1), ZERO, FALSE], collatz))
    assert_agree(k, SPANS, positions=positions)


def test_nested_loops_with_varying_counts_emit_in_order():
    k = Sketch()
    count = k.element(np.random.default_rng(0).integers(-2, 6, COUNT, np.int32))

    def outer(i, total):
        def inner(j, total):
            k.branch(k("ne", j, 1), lambda: k.collect(k.position, i, j))
            return k("lt", total, 9), k("add", total, j)

        return TRUE, *k.loop(k("sub", count, i), [total], inner)

    k.collect(*k.loop(count, [constant(Type.I32, 0)], outer))
    assert_agree(k, SPANS)


@pytest.mark.parametrize("rare", [False, True])
def test_branches_give_uniform_undefined_and_bool_results(rare):
    k = Sketch()
    x, scale = k.element(awkward(Type.F32, COUNT)), k.argument(Type.F32, 2.5)
    table = k.array(np.arange(5.0))
    negative = k("lt", x, 0)

    def then():
        return k("mul", x, scale), k.load(table, k.argument(Type.I64, 2)), k("lt", x, -50), scale

    def otherwise():
        return scale, ir.Undefined(Type.F64), TRUE, scale

    product, loaded, flag, same = k.branch(negative, then, otherwise, rare)
    k.collect(product, flag, same)
    k.branch(negative, lambda: k.collect(loaded))
    assert_agree(k, SPANS)


@pytest.mark.parametrize("flag", [False, True])
def test_work_on_arguments_alone(flag):
    k = Sketch()
    weights, divisor = k.array(np.arange(6.0)), k.argument(Type.I64, 7 * flag)

    def then():
        body = lambda i, total: (TRUE, k("add", total, k.load(weights, i)))  # noqa: E731
        (total,) = k.loop(constant(Type.I64, 6), [constant(Type.F64, 0)], body)
        return total, k("floordiv", 100, divisor)

    results = k.branch(k.argument(Type.BOOL, flag), then, lambda: (constant(Type.F64, 1), ZERO))
    k.collect(k.position, *results)
    assert_agree(k, SPANS)


def test_positions_past_32_bits():
    k = Sketch()
    k.collect(k.position, k.convert(k.position, Type.U32), k.convert(k("shr", k.position, 32), Type.U32))
    edges = [1 << 31, 1 << 32, 5 << 40, ir.MAX_POSITIONS - 77]
    assert_agree(k, [(edge - 70, edge + 77) for edge in edges])


@pytest.mark.parametrize("rare", [False, True])
def test_the_lowest_record_fails_though_a_higher_one_fails_sooner(rare):
    k = Sketch()
    x = k.element(np.arange(COUNT, dtype=np.float32))
    k.require(k("ne", k.position, 75), k.position, exception=KeyError)
    k.branch(k("lt", 71, x), lambda: k.require(k("lt", x, 73), x, k("lt", x, 0)), rare=rare)
    k.loop(ZERO, [], lambda _: (k.require(FALSE), [TRUE])[1])
    k.require(k("ne", k.position, 71), k.position, exception=IndexError)
    k.collect(x)
    assert assert_agree(k, [(0, 71)], [(72, COUNT)], [(74, 76)], [(0, COUNT)]) == (
        71,
        IndexError,
        "failed 71",
    )


def test_a_uniform_check_fails_in_the_first_record_to_reach_it():
    k = Sketch()
    allowed = k.argument(Type.BOOL, False)
    k.branch(k("eq", k("mod", k.position, 50), 37), lambda: k.require(allowed))
    assert assert_agree(k, [(0, 37)], [(40, COUNT)])[0] == 87


@pytest.mark.parametrize("failing", [30, 40, 41, 45, 140])
def test_a_failure_beyond_a_stop_is_discarded(failing):
    k = Sketch()
    k.require(k("ne", k.position, k.argument(Type.I64, failing)))
    for start in 33, 40:
        first = ir.Least("first", None, (Type.I64,), stops=True)
        k.branch(k("le", start, k.position), lambda first=first: k.emit(first, k.position))
    result = assert_agree(k, [(0, 1 << 60)])
    assert result == [[[[33]]], [[[40]]]] if failing > 40 else result[0] == failing


def test_a_spread_sums_and_finds_the_least():
    k = Sketch()
    data, counts = k.array(np.random.default_rng(0).normal(size=COUNT)), np.arange(COUNT) % 70 - 2
    floats, integers = ir.Sum("floats", None, Type.F64), ir.Sum("integers", None, Type.I64)
    least = ir.Least("least", None, (Type.I32, Type.I64))
    outer, private = ir.Local(Type.I64, "outer", 2), ir.Local(Type.I64, "private", 2)
    for place in 0, 1:
        k.store(outer, constant(Type.I64, place), k("add", k.position, place))

    def body(j):
        parity = k("and", j, 1)
        k.store(private, parity, k.load(outer, parity))
        k.emit(floats, k("mul", k("rint", k("mul", k.load(data, j), 100)), k.convert(k.position, Type.F64)))
        k.emit(integers, k.load(private, parity))
        k.emit(least, k.convert(k("mod", k("add", j, k.position), 7), Type.I32), j)

    def spread():
        float_digits, integer_digits, row = k.spread(k.element(counts), [floats, integers, least], body)
        # Digits are not unique, but their total modulo a prime is.
        for digits, count in (float_digits, ir.FLOAT_DIGITS), (integer_digits, ir.INTEGER_DIGITS):

            def horner(i, total, digits=digits, count=count):
                digit = k("mod", k.load(digits, k("sub", count - 1, i)), 1_000_003)
                return TRUE, k("mod", k("add", k("shl", total, 32), digit), 1_000_003)

            k.collect(*k.loop(constant(Type.I64, count), [ZERO], horner))
        found = k("ne", k.load(row, constant(Type.I64, 2)), 0)
        k.branch(found, lambda: k.collect(k.load(row, ZERO), k.load(row, constant(Type.I64, 1))))

    k.branch(k("ne", k("mod", k.position, 5), 0), spread)
    assert_agree(k, SPANS)


@pytest.mark.parametrize("stop", [3, 9, 100])
def test_a_spread_fails_at_its_lowest_index_unless_it_has_stopped(stop):
    k = Sketch()
    first, stop = ir.Least("first", None, (Type.I64,), stops=True), k.argument(Type.I64, stop)

    def body(j):
        k.require(k("ne", j, 12), j)
        k.require(k("or", k("lt", j, 8), k("lt", k.position, 5)), j, k.position)
        k.branch(k("le", stop, j), lambda: k.emit(first, j))

    k.require(k("ne", k.position, 7), k.position, exception=KeyError)
    (row,) = k.spread(constant(Type.I64, 1 << 50), [first], body)
    k.collect(k.load(row, ZERO))
    assert_agree(k, [(0, 5)], [(0, 20)], [(8, 20)])


@pytest.mark.parametrize("endless", ["span", "loop", "spread"])
def test_a_flag_cancels_endless_work(endless):
    k = Sketch()
    total, one = ir.Sum("total", None, Type.I64), constant(Type.I64, 1)
    if endless == "loop":
        (one,) = k.loop(None, [k.position], lambda _, n: (k("ne", n, -1), k("xor", n, 2)))
    if endless == "spread":
        inner = ir.Sum("inner", None, Type.I64)
        one = k.load(*k.spread(constant(Type.I64, 1 << 61), [inner], lambda j: k.emit(inner, j)), ZERO)
    k.emit(total, one)
    flag = ctypes.c_int32()
    accumulator = on_cpu(k.plan()).open(flag)
    threading.Timer(0.02, setattr, (flag, "value", 1)).start()
    with pytest.raises(Cancelled):
        accumulator.feed(Span(0, 1 << 61 if endless == "span" else 1))


@pytest.mark.parametrize("ending", ["failure", "stop"])
@pytest.mark.parametrize("rare", [False, True])
def test_an_endless_record_does_not_hide_a_lower_one_that_ends_the_job(ending, rare):
    k = Sketch()

    def spin():
        k.loop(None, [k.position], lambda _, n: (k("ne", n, -1), k("xor", n, 2)))

    k.branch(k("lt", 67, k.position), spin, rare=rare)
    if ending == "failure":
        k.require(k("ne", k.position, 66))
    for start in (1, 66) if ending == "stop" else ():
        first = ir.Least("first", None, (Type.I64,), stops=True)
        k.branch(k("eq", start, k.position), lambda first=first: k.emit(first, k.position))
    assert_agree(k, [(0, COUNT)], targets=[None])


def test_a_slow_record_that_does_end_is_counted_once():
    k = Sketch()
    total = ir.Sum("total", None, Type.I64)
    k.emit(total, k.position)
    limit = k("select", k("eq", k.position, 2), constant(Type.I64, 9_000_000), ZERO)
    (steps,) = k.loop(None, [ZERO], lambda _, n: (k("lt", n, limit), k("add", n, 1)))
    k.require(k("ne", steps, 5))
    k.emit(total, steps)
    assert run(on_cpu(k.plan()), [(0, 10)]) == [[(45 + 10 + 9_000_000, 0)]]
