"""Each kernel has many accumulators, as building one costs more than running it. The CPU is the judge."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from cpu_sketches import Sketch, awkward, meaning, on_cpu

from fanfold.compiler import ir
from fanfold.compiler.builder import constant
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators import keyed_sums, members, ordering, top
from fanfold.devices.gpu.kernels import blueprint_for
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.protocol import RecordFailed, Span
from fanfold.devices.selection import select
from fanfold.partials.merging import merge_parts

pytestmark = pytest.mark.suite("opencl", "oclgrind", "cuda", "gpu")

COUNT = 700
SPANS = [(300, COUNT), (0, 1), (1, 300)]
FAR = (1 << 40) - 301


@pytest.fixture
def gpu(on, monkeypatch):
    """With several groups, however few the device would have."""
    monkeypatch.setattr(Context, "resident_groups", lambda *_: 3)
    (device,) = select(on)
    return device


def sized(gpu, threads):
    return replace(gpu, threads=max(threads, 32) if gpu.kind == "cuda" else threads)


def drains(program, kernel, runs):
    """One accumulator takes each list of spans, and is drained after each."""
    accumulator = program.open(ctypes.c_int32())
    for spans in runs:
        for span in spans:
            accumulator.feed(Span(*span))
        parts = zip(kernel.accumulators, accumulator.drain(), strict=True)
        yield [meaning(merge_parts(each, [part], program.combine)) for each, part in parts]


def assert_agree(gpu, sketch, *runs, positions=None):
    plan = sketch.plan(positions)
    found, expected = (drains(each, plan.kernel, runs) for each in (gpu.load(plan), on_cpu(plan)))
    for spans, ours, theirs in zip(runs, found, expected, strict=True):
        for accumulator, our_part, their_part in zip(plan.kernel.accumulators, ours, theirs, strict=True):
            assert our_part == their_part, (accumulator, spans)


def hot_keys(keys, count=COUNT):
    return np.random.default_rng(1).zipf(1.5, count) % keys


def test_sums_of_every_type(gpu):
    k = Sketch()
    key = k.element(hot_keys(5))
    for type in Type:
        x = k.element(awkward(type, COUNT))
        k.emit(ir.Sum(f"{type}", None, type), x)
        k.emit(ir.Sum(f"{type} by key", 5, type), x, key=key)
    assert_agree(sized(gpu, 32), k, [], SPANS)


def _populations(dtype, count):
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    yield rng.random(count)
    yield np.where(rng.random(count) < 0.01, 1e30, -rng.random(count))
    yield np.geomspace(float(info.max) / 2, float(info.smallest_subnormal), count) * rng.choice(
        [-1, 1], count
    )
    yield rng.integers(-5, 9, count) * float(info.smallest_subnormal)
    yield rng.random(count) * float(info.smallest_normal) * 2.0 ** rng.integers(20, 50, count)
    yield np.full(count, -float(info.max))
    yield rng.choice([0.0, -0.0, 1.0, np.inf], count)
    yield rng.choice([0.0, np.nan, -np.inf], count)


def test_float_sums_at_every_scale_in_tables_that_widen(gpu, monkeypatch):
    monkeypatch.setattr(keyed_sums, "_FULL_TABLE_WORDS", 0)
    k, count = Sketch(), 100
    key = k.element(hot_keys(7, 8 * count))
    for type in Type.F32, Type.F64:
        x = k.element(np.concatenate(list(_populations(type.dtype, count))).astype(type.dtype))
        k.emit(ir.Sum(f"{type}", None, type), x)
        k.emit(ir.Sum(f"{type} by key", 7, type), x, key=key)
    spans = [(start, start + count) for start in range(0, 8 * count, count)]
    assert_agree(sized(gpu, 8), k, spans[:3], *([span] for span in spans[3:]))


@pytest.mark.parametrize(
    ("type", "full", "repeats"), [(Type.F32, 2.0**22, 600), (Type.F64, 2.0**20, 4500)], ids=str
)
def test_digits_carry_in_registers_in_the_cache_and_in_global_memory(gpu, type, full, repeats):
    """The value has its digits' top bits. The second record finds the cache full of the first's cold keys."""
    k, keys = Sketch(), 5000
    largest = np.nextafter(type.dtype.type(full), 0)
    x, total = k.element(np.array([largest, -largest, -largest])), ir.Sum("keyed", keys, type)
    cold = k("select", k("eq", k.position, 2), constant(Type.I64, keys), constant(Type.I64, 0))

    def each(write):
        return lambda index: write(index) or [constant(Type.BOOL, True)]

    k.loop(cold, [], each(lambda key: k.emit(total, x, key=key)))
    k.loop(
        constant(Type.I32, repeats), [], each(lambda _: k.emit(total, x, key=constant(Type.I32, keys - 1)))
    )
    # After the first value has set the window, these are at the top of it.
    whole = ir.Sum("whole", None, type)
    k.emit(whole, k("mul", x, 2.0 ** -(type.bits // 4 - 1) * 2.0**40))
    k.loop(constant(Type.I32, repeats), [], each(lambda _: k.emit(whole, k("mul", x, 2.0**40))))
    assert_agree(sized(gpu, 2), k, [(0, 1)], [(1, 2)], [(2, 3)])


def _rows(k, types):
    """With many ties in the first word, and the greatest row that there can be."""
    tied = np.minimum(awkward(types[0], COUNT), 0) // (types[0].high // 2)
    columns = [tied, *(awkward(type, COUNT, 1) for type in types[1:])]
    for column, type in zip(columns, types, strict=True):
        column[:3] = type.high
    return list(map(k.element, columns))


@pytest.mark.parametrize(
    ("types", "threads"),
    [((Type.I64,), 64), ((Type.I8, Type.I32), 4), ((Type.I64, Type.I16, Type.I32), 32)],
    ids=["one word", "packed", "long"],
)
def test_least_rows(gpu, monkeypatch, types, threads):
    monkeypatch.setattr(top, "_FIRST_ROWS", 64)
    k = Sketch()
    row, key = _rows(k, types), k.element(hot_keys(5))
    for keys, keep in (None, 1), (None, 5), (None, 60), (5, 1), (1100, 1), (5, 4), (5, 40):
        k.emit(ir.Least(f"{keep} of {keys}", keys, types, keep), *row, key=keys and key)
    assert_agree(sized(gpu, threads), k, [], [(0, 3)], SPANS)


@pytest.mark.parametrize("where", ["host", "device"])
def test_appended_rows_are_put_in_order_in_little_memory(gpu, monkeypatch, where):
    monkeypatch.setattr(members.Host, "growing_bytes", 12_000)
    if where == "device":
        monkeypatch.setattr(ordering, "_FEW_ROWS", 0)
    k = Sketch()
    counts = np.random.default_rng(3).integers(0, 3, COUNT, np.int32)
    counts[500] = 600  # more than the memory holds
    values = [k.element(awkward(type, COUNT)) for type in (Type.BOOL, Type.I16, Type.F32, Type.U64)]
    k.loop(k.element(counts), [], lambda index: k.collect(*values, index) or [constant(Type.BOOL, True)])
    k.emit(ir.Sum("counted once", None, Type.I64), k.position)
    assert_agree(sized(gpu, 16), k, [], SPANS)


def _lopsided_fold(k, extra_columns=0):
    """Neither associative nor commutative, so that only the right tree gives the right row."""
    factor = k.argument(Type.I64, 31)

    def combine(left, right):
        mixed = k("xor", k("mul", left[0], factor), k("shr", right[0], 1))
        size = k("select", left[2], k("add", left[1], right[1]), k("sub", left[1], right[1]))
        return (
            mixed,
            size,
            k("ne", left[2], right[2]),
            *(k("sub", *pair) for pair in zip(left[3:], right[3:], strict=True)),
        )

    return k.fold([Type.I64, Type.F32, Type.BOOL, *[Type.I8] * extra_columns], combine)


@pytest.mark.parametrize(("threads", "extra_columns"), [(1, 0), (64, 0), (256, 16)])
def test_a_fold_follows_the_fixed_tree(gpu, threads, extra_columns):
    k = Sketch()
    fold = _lopsided_fold(k, extra_columns)
    row = k.position, k.convert(k("and", k.position, 1023), Type.F32), k("eq", k("mod", k.position, 3), 0)
    extra = [k.convert(k.position, Type.I8)] * extra_columns
    k.branch(k("lt", k("mod", k.position, 97), 60), lambda: k.emit(fold, *row, *extra))
    assert_agree(sized(gpu, threads), k, [(0, 1)], [(61, 96)], [(FAR + 7, FAR + 1400), (FAR, FAR + 7)])


def test_a_fold_that_fails_blames_the_last_record_of_its_node(gpu):
    k = Sketch()

    def combine(left, right):
        k.require(k("ne", k("add", *left, *right), 512), *left)
        return [k("add", *left, *right)]

    k.emit(k.fold([Type.I64], combine), constant(Type.I64, 1))
    with pytest.raises(RecordFailed, match="failed 256") as failed:
        sized(gpu, 4).load(k.plan()).open(ctypes.c_int32()).feed(Span(100, 1100))
    assert failed.value.position == 1023


@pytest.mark.parametrize("threads", [2, 64])
def test_keyed_folds_of_hot_keys_far_along(gpu, threads):
    k = Sketch()
    offset = k("sub", k.position, FAR)
    key = k.load(k.array(hot_keys(3)), offset)
    row = [k.position, *(k.load(k.array(awkward(type, COUNT)), offset) for type in (Type.I16, Type.BOOL))]

    def combine(a, b):
        return k("add", a[0], b[0]), k("add", a[1], b[1]), k("xor", a[2], b[2])

    for keys in 3, 5000:
        k.emit(k.fold([value.type for value in row], combine, keys), *row, key=key)
    k.emit(ir.Least("last", 3, (Type.I64, Type.I64)), constant(Type.I64, 0), k("neg", k.position), key=key)
    k.collect(k.position)
    assert_agree(
        sized(gpu, threads), k, [(FAR + start, FAR + stop) for start, stop in SPANS], [(FAR, FAR + 9)]
    )


def test_a_group_that_shares_a_record_emits_once(gpu):
    k = Sketch()
    inner = ir.Sum("inner", None, Type.I64)
    (total,) = k.spread(constant(Type.I64, 256), [inner], lambda i: k.emit(inner, k("xor", i, k.position)))
    x, key = k("add", k.load(total, constant(Type.I32, 0)), k.position), k("mod", k.position, 2)
    for keys in None, 2:
        combine = "xor" if keys else "sub"
        k.emit(k.fold([Type.I64], lambda a, b, op=combine: [k(op, *a, *b)], keys), x, key=keys and key)
        k.emit(ir.Least("least", keys, (Type.I64, Type.I64), 2), x, k.position, key=keys and key)
    assert blueprint_for(k.plan(11), gpu.open().capabilities).shape.team
    assert_agree(sized(gpu, 64), k, [(3, 11), (0, 3)], positions=11)
