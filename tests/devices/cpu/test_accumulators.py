import ctypes
import math
from fractions import Fraction

import numpy as np
import pytest
from cpu_sketches import SHAPES, Sketch, assert_agree, awkward, meaning, on_cpu, run

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.types import Type, type_of_dtype
from fanfold.devices.protocol import Span
from fanfold.partials import exact, wide
from fanfold.partials.rounding import LEAST_KEYS

COUNT = 333
SPANS = [(200, COUNT), (0, 1), (1, 200)]


def sometimes(k, write):
    """Emits from full gangs, under a mask, and from scalar code."""
    choice = k.element(np.random.default_rng(9).integers(0, 8, COUNT, np.int32))
    write()
    k.branch(k("lt", choice, 3), write)
    k.branch(k("eq", choice, 7), write, rare=True)


def key_below(k, keys):
    return keys and k.element(np.random.default_rng(1).integers(0, keys, COUNT))


@pytest.mark.parametrize("keys", [None, 5])
@pytest.mark.parametrize("type", Type, ids=str)
def test_sums(type, keys):
    k = Sketch()
    total, x, key = ir.Sum("total", keys, type), k.element(awkward(type, COUNT)), key_below(k, keys)
    sometimes(k, lambda: k.emit(total, x, key=key))
    assert_agree(k, [], SPANS)


@pytest.mark.parametrize("keys", [None, 5])
def test_sums_of_uniform_values(keys):
    k = Sketch()
    values = [constant(Type.I64, 1), constant(Type.I64, -(1 << 63)), k.argument(Type.F64, 0.1)]
    values += [k.argument(Type.BOOL, True), k.argument(Type.F32, -math.inf)]
    totals = [ir.Sum("total", keys, value.type) for value in values]
    key = keys and constant(Type.I32, 2)

    def write():
        for total, value in zip(totals, values, strict=True):
            k.emit(total, value, key=key)

    sometimes(k, write)
    assert_agree(k, SPANS, targets=[None])


def _populations(dtype, count=30_000):
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    uniform = rng.random(count)
    yield uniform
    yield rng.normal(size=count) * 2.0 ** rng.integers(info.minexp - 20, info.maxexp - 4, count)
    yield np.where(rng.random(count) < 0.001, 1e30, -uniform)
    yield np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, count)
    yield np.geomspace(float(info.max) / 2, float(info.smallest_subnormal), count)
    yield rng.integers(-5, 9, count) * float(info.smallest_subnormal)
    yield np.full(count, float(info.smallest_normal - info.smallest_subnormal))
    yield np.full(count, -float(info.max))
    yield np.full(count, float(info.max) / 64)
    # The first gang sets the scale, and the rest fill it to the brim.
    for largest in 15.999, -16.0, 16.0, 31.999, 16 - 2.0**-48:
        yield np.where(np.arange(count) < 64, 1.0, largest)


@pytest.mark.parametrize("keys", [None, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_sums_are_exact_at_every_scale(dtype, keys):
    for data in _populations(dtype):
        data = data.astype(dtype)
        k = Sketch()
        total = ir.Sum("total", keys, type_of_dtype(data.dtype))
        k.emit(total, k.element(data), key=keys and constant(Type.I32, 0))
        ratios = map(float.as_integer_ratio, data.tolist())
        truth = Fraction(sum(top << 1075 - bottom.bit_length() for top, bottom in ratios), 1 << 1074)
        for target in SHAPES:
            assert run(on_cpu(k.plan(), target), [(0, 777), (777, data.size)]) == [[(truth, 0)]]


def test_a_table_of_many_keys_drains_only_the_digits_in_use():
    k = Sketch()
    keys = 1 << 24
    k.emit(ir.Sum("total", keys, Type.F64), constant(Type.F64, 1.5), key=k("sub", keys - 1, k.position))
    accumulator = on_cpu(k.plan()).open(ctypes.c_int32())
    accumulator.feed(Span(0, 3))
    (part,) = accumulator.drain()
    assert part.digits.shape == (1, keys)
    totals = [sum(d * 2.0 ** (32 * (part.low + r)) for r, d in enumerate(key)) for key in part.digits.T[-4:]]
    assert totals == [0, 1.5, 1.5, 1.5]


@pytest.mark.parametrize(("keys", "keep"), [(None, 1), (None, 7), (None, 1_000_000), (400, 1), (5, 4)])
@pytest.mark.parametrize("types", [(Type.I32,), (Type.I8, Type.I64), (Type.I64, Type.I16, Type.I32)], ids=len)
def test_least_rows(types, keys, keep):
    k = Sketch()
    least, key = ir.Least("least", keys, types, keep), key_below(k, keys)
    tied = np.minimum(awkward(types[0], COUNT), 0) // (types[0].high // 2)
    row = [k.element(tied), *(k.element(awkward(type, COUNT, 1)) for type in types[1:])]
    sometimes(k, lambda: k.emit(least, *row, key=key))
    assert_agree(k, [], [(5, 8)], [(0, 130)], SPANS if keep < 100 else [(300, COUNT)])


@pytest.mark.parametrize("keep", [1, 2])
def test_the_greatest_row_counts_as_a_row(keep):
    k = Sketch()
    k.emit(ir.Least("least", None, (Type.I64,), keep), k.element(np.full(3, Type.I64.high)))
    assert assert_agree(k, [(0, 3)]) == [[[[Type.I64.high]] * keep]]


def test_appended_rows_keep_their_order():
    k = Sketch()
    values = [k.element(awkward(type, COUNT)) for type in (Type.BOOL, Type.U8, Type.F32, Type.I64)]
    rows = ir.Append("rows", (*(value.type for value in values), Type.I32))
    sites = iter(range(3))
    sometimes(k, lambda: k.emit(rows, *values, constant(Type.I32, next(sites))))
    assert_agree(k, [], SPANS)


def test_appended_columns_grow():
    k = Sketch()
    k.branch(k("ne", k("mod", k.position, 100), 0), lambda: k.collect(k.position))
    assert run(on_cpu(k.plan()), [(0, 50_000)]) == [[(n,) for n in range(50_000) if n % 100]]


def _lopsided_fold(k, keys=None):
    """Neither associative nor commutative, so that only the right tree gives the right row."""
    factor = k.argument(Type.I64, 31)

    def combine(left, right):
        mixed = k("xor", k("mul", left[0], factor), k("shr", right[0], 1))
        (size,) = k.branch(
            left[2], lambda: [k("add", left[1], right[1])], lambda: [k("sub", left[1], right[1])]
        )
        return mixed, size, k("ne", left[2], right[2])

    return k.fold([Type.I64, Type.F32, Type.BOOL], combine, keys)


@pytest.mark.parametrize("start", [0, 3, (1 << 40) - 1000])
def test_a_fold_follows_the_fixed_tree(start):
    k = Sketch()
    fold = _lopsided_fold(k)
    row = k.position, k.convert(k("and", k.position, 1023), Type.F32), k("eq", k("mod", k.position, 3), 0)
    k.branch(k("lt", k("mod", k.position, 97), 60), lambda: k.emit(fold, *row))
    assert_agree(k, [(start, start + 1)], [(start + 61, start + 96)], [(start, start + 4200)])


def test_keyed_folds():
    k = Sketch()
    fold = k.fold([Type.I16, Type.BOOL], lambda a, b: (k("add", a[0], b[0]), k("xor", a[1], b[1])), 300)
    row, key = [k.element(awkward(type, COUNT)) for type in (Type.I16, Type.BOOL)], key_below(k, 300)
    sometimes(k, lambda: k.emit(fold, *row, key=key))
    assert_agree(k, [], SPANS)


@pytest.mark.parametrize("keys", [None, 2])
def test_the_host_combines_rows_and_gets_their_errors(keys):
    k = Sketch()

    def combine(left, right):
        k.require(k("ne", right[0], 13), left[0])
        return [k("sub", left[0], right[0])]

    fold = k.fold([Type.I64], combine, keys)
    k.emit(fold, k.position, key=keys and constant(Type.I32, 1))
    program, left = on_cpu(k.plan()), np.arange(3000)
    (result,) = program.combine(fold, (left,), (2 * left,))
    assert result.tolist() == (-left).tolist()
    with pytest.raises(ValueError, match="failed 13"):
        program.combine(fold, (left,), (left,))
    assert run(program, [(12, 14)]) == (13, ValueError, "failed 12")


def test_draining_starts_afresh():
    k = Sketch()
    x, key = k.element(np.arange(COUNT) % 17), key_below(k, 4)
    for keys in None, 4:
        k.emit(ir.Sum("integers", keys, Type.I64), x, key=keys and key)
        k.emit(ir.Sum("floats", keys, Type.F64), k.convert(x, Type.F64), key=keys and key)
        k.emit(ir.Least("least", keys, (Type.I64,)), k.position, key=keys and key)
        k.emit(k.fold([Type.I64], lambda a, b: [k("add", *a, *b)], keys), x, key=keys and key)
    k.collect(x)
    program = on_cpu(k.plan())
    accumulator, drained = program.open(ctypes.c_int32()), []
    for span in SPANS:
        accumulator.feed(Span(*span))
        drained.append(accumulator.drain())
    assert [list(map(meaning, partial)) for partial in drained] == [run(program, [span]) for span in SPANS]


def test_a_keyed_fold_of_different_constants():
    k = Sketch()
    weights = k.array(np.array([10, 200, 3000]))
    fold = k.fold([Type.I64], lambda a, b: [k("add", a[0], k.load(weights, b[0]))], keys=1)
    for number in range(3):
        k.emit(fold, constant(Type.I64, number), key=constant(Type.I32, 0))
    assert assert_agree(k, [(0, 1)]) == [{0: (3200,)}]


@pytest.mark.parametrize(("dtype", "sums"), [(np.float32, 1), (np.float64, 1), (np.float64, 3)])
def test_large_tables_drain_exactly_at_every_alignment(dtype, sums):
    keys, rng = LEAST_KEYS + 3, np.random.default_rng(4)
    chosen = rng.choice([0, 1, 9, keys - 2, keys - 1], 700)
    columns = rng.normal(size=(sums, 700)).astype(dtype)
    k = Sketch()
    key, factor = k.element(chosen), k.array(scale := np.ones(1, dtype), 0)
    for column in columns:
        value = k("mul", k.element(column), k.load(factor, constant(Type.I64, 0)))
        k.emit(ir.Sum("total", keys, type_of_dtype(column.dtype)), value, key=key)
    accumulator = on_cpu(k.plan()).open(ctypes.c_int32())
    for exponent in range(32):
        scale[0] = 2.0**exponent
        accumulator.feed(Span(0, 700))
        for part, column in zip(accumulator.drain(), columns, strict=True):
            assert np.array_equal(np.flatnonzero(part.digits.any(axis=0)), np.unique(chosen))
            for each in np.unique(chosen):
                assert exact.read(part, each).rounded() == math.fsum(column[chosen == each] * scale)


@pytest.mark.parametrize("keys", [50, 20_000])
def test_queues_wrap_round_under_gangs_of_two_widths(keys):
    count, rng = 5000, np.random.default_rng(5)
    chosen, values = rng.integers(0, 50, count) * (keys // 50), rng.integers(-99, 99, count)
    k = Sketch()
    key, value = k.element(chosen), k.element(values)
    sums = {ir.Sum("total", keys, type): k.convert(value, type) for type in (Type.F64, Type.I64)}

    def emit():
        for total, number in sums.items():
            k.emit(total, number, key=key)

    emit()
    k.branch(k("lt", 80, value), emit, rare=True)  # a lane at a time, which puts the gangs out of step
    expected = np.bincount(chosen, values * (1 + (values > 80)), keys)
    for target in SHAPES:
        accumulator = on_cpu(k.plan(), target).open(ctypes.c_int32())
        for span in Span(0, 3), Span(3, 1500), Span(1500, count):
            accumulator.feed(span)
        for part in accumulator.drain():
            assert np.array_equal(wide.floats([(part, 0)], keys), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.bool_])
def test_long_arrays_are_collected_by_a_loop(dtype):
    def rows(row):
        changed = row.copy()
        for index in range(0, len(row), 7):
            if row[index]:
                changed[index] = row[1]
        yield row[0], changed, row[::-2]
        if row[2]:
            changed[0] = row[3]
            yield row[1], changed, row[1::2]

    data = np.random.default_rng(1).integers(0, 3, (150, 60)).astype(dtype)
    job = ff.Job(rows, ff.collect)
    for found, known in zip(job(data, on=ff.cpu(threads=2)), job(data, on="python"), strict=True):
        np.testing.assert_array_equal(found, known, strict=True)
