"""The shapes that a kernel can take, and how its launches end, beside the CPU."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from bits import assert_same_bits
from cpu_sketches import Sketch, awkward, run

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Plan

pytestmark = pytest.mark.suite("opencl", "cuda", "gpu")

RNG = np.random.default_rng(0)


def agree(on, mapper, reducer, *inputs, **params):
    """Gives the device's code."""
    job = ff.Job(mapper, reducer)
    assert_same_bits(job(*inputs, params=params, on=on), job(*inputs, params=params, on="cpu"))
    return job.explain(*inputs, params=params, on=on)


def fail_alike(on, mapper, reducer, *inputs, **params):
    errors = []
    for device in on, "cpu":
        with pytest.raises(Exception) as caught:
            ff.mapreduce(mapper, reducer, *inputs, params=params, on=device)
        errors.append((caught.type, str(caught.value), caught.value.__notes__))
    assert errors[0] == errors[1]
    return errors[0]


def agree_with_interpreter(on, sketch, *runs):
    plan = sketch.plan()
    program, reference = on.load(plan), Interpreter().load(plan)
    for spans in runs:
        assert run(program, spans) == run(reference, spans)
    return program.explain()


@pytest.mark.parametrize(
    "types", [[Type.F32], [Type.U8], [Type.BOOL, Type.F64], [Type.I16, Type.I32]], ids=str
)
@pytest.mark.parametrize("skip", [0, 1])
def test_vector_loads_at_any_alignment(on, types, skip):
    k = Sketch()
    values = [k.element(awkward(type, 9000 + skip)[skip:]) for type in types]
    for value in values:
        k.emit(ir.Sum("total", None, value.type), value)
    k.emit(ir.Sum("placed", None, Type.I64), k("mul", k.position, k.convert(k("eq", value, 1), Type.I64)))
    assert "vector" in agree_with_interpreter(on, k, [(3, 8997)])


@pytest.mark.parametrize("width", [2, 3, 4])
def test_rows_are_fetched_whole_and_keep_their_order(on, width):
    rows = RNG.random((1_000_003, width), np.float32)
    assert "vector" in agree(on, lambda row: row.sum() - row[0] * row[-1], (ff.collect, ff.argmax), rows)


def test_each_span_may_bring_arrays_of_another_alignment(on):
    data = np.frombuffer(RNG.bytes(40_004), np.uint8)
    batches = [data[skip:][:40_000].view(np.int32) for skip in (0, 1, 4, 2)]
    total = ff.mapreduce(lambda x: x, ff.sum, ff.batches(iter(batches)), on=on)
    assert total == sum(sum(batch.tolist()) for batch in batches)


def test_division_by_an_argument_is_exact_for_every_position(on):
    k = Sketch()
    for type, divisors in (
        (Type.I64, (1, 3, 1 << 31, (1 << 61) + 1, Type.I64.high, -7)),
        (Type.U64, (641, 1 << 63)),
    ):
        position = k.convert(k.position, type)
        k.collect(*(k(op, position, k.argument(type, d)) for d in divisors for op in ("floordiv", "mod")))
    spans = [(edge - 9, edge) for edge in (9, (1 << 31) + 4, (1 << 61) + 5, ir.MAX_POSITIONS)]
    assert "multiplier" in agree_with_interpreter(on, k, spans)


def test_more_numbers_than_fit_the_parameters(on):
    k = Sketch()
    total = k.position
    for number in range(300):
        total = k("xor", k("mul", total, 3), k.argument(Type.I64, number))
    k.collect(total)
    assert "uniforms->" in agree_with_interpreter(on, k, [(0, 5)])


def shuffled(seed, *, size):
    cells = np.zeros(size, np.int16)
    for i in range(size):
        cells[i] = i % 30_000
    at = seed
    for i in range(200):
        at = (at * 5 + int(cells[at % size]) + 1) % size
        cells[at], cells[i % size] = cells[i % size], cells[at]
    return cells[seed % size]


@pytest.mark.parametrize(("size", "home"), [(128, "banks"), (100_000, "(locals + ")])
def test_local_arrays_with_scattered_indexes(on, size, home):
    assert home in agree(on, shuffled, ff.collect, range(700), size=ff.const(size))


def test_a_few_records_make_far_more_text_than_the_rest(on, monkeypatch):
    monkeypatch.setattr("fanfold.devices.gpu.feeding.scratch_budget", lambda _: 1 << 20)
    texts = [b"ab" * (400_000 if i in (5, 300, 301) else i) for i in range(600)]
    agree(on, lambda text: text.upper().count(b"BA"), (ff.sum, ff.collect), texts)


def test_a_failure_shows_text_that_its_record_made(on):
    texts = ["12", "7", "x" * 2000, "y"]
    assert "XXX" in fail_alike(on, lambda text: int(text.upper()), ff.sum, texts)[1]


def summary(row, *, weights):
    products = ff.mapreduce(lambda x, w: x * w, (ff.sum, ff.min, ff.argmax), row, weights)
    large = ff.mapreduce(lambda x: int(x * 2.0**58), ff.sum, row[: int(abs(row[0]) * 10)])
    return *products, large


def test_a_group_shares_the_spreads_of_a_record(on):
    rows, weights = (
        RNG.uniform(-1, 1, (5, 70_001)),
        RNG.normal(size=70_001) * 10.0 ** RNG.integers(-99, 99, 70_001),
    )
    rows[3, 40_000] = np.inf
    assert "a record to a group" in agree(on, summary, (ff.collect, ff.count), rows, weights=weights)


def first_multiple(n, *, trap):
    assert n != 4
    return ff.mapreduce(
        lambda j: j + 1 // (j - trap) if j > 40_000 and j % n == 0 else None, ff.first, range(1 << 50)
    )


def test_a_shared_spread_stops_and_fails_as_a_loop_would(on):
    assert "a record to a group" in agree(on, first_multiple, ff.collect, range(5, 9), trap=40_020)
    assert fail_alike(on, first_multiple, ff.collect, range(5, 9), trap=40_002)[0] is ZeroDivisionError
    assert fail_alike(on, first_multiple, ff.collect, range(2, 9), trap=0)[0] is AssertionError


def test_a_stop_may_be_split_over_launches(on, monkeypatch):
    monkeypatch.setattr("fanfold.devices.gpu.sizing.LaunchSizes.positions", lambda _: 1000)
    k = Sketch()
    for wanted in 10, 2500:
        first = ir.Least("first", None, (Type.I64,), stops=True)
        k.branch(k("eq", k.position, wanted), lambda first=first: k.emit(first, k.position))
    k.require(k("lt", k.position, 2501))
    agree_with_interpreter(on, k, [(0, 1 << 40)], [(11, 1 << 40)])


@pytest.mark.parametrize("count", [3, 20_000])
def test_partials_are_combined_by_the_folds_function(on, count):
    k = Sketch()
    scale = k.argument(Type.I64, 3)

    def combine(left, right):
        k.require(k("le", 0, right[0]), right[0])
        return [k("add", k("mul", left[0], scale), right[0])]

    k.emit(fold := k.fold([Type.I64], combine), k.position)
    program, left = on.load(k.plan()), np.arange(count)
    assert_same_bits(program.combine(fold, (left,), (left[::-1],)), (left * 3 + left[::-1],))
    with pytest.raises(ValueError, match="failed -1"):
        program.combine(fold, (left,), (1 - left,))


def spin(n):
    while n != 0:
        n = n * 3 % 7
    return n


def test_ctrl_c_ends_endless_records_and_the_next_job_runs(on):
    job = ff.Job(spin, ff.sum)
    assert job(np.zeros(100_000, int), on=on) == 0
    threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        job(np.ones(100_000, int), on=on)
    assert job(np.zeros(100_000, int), on=on) == 0


def test_a_name_is_never_code(on):
    k = Sketch()
    names = ["start", "x; }", "THREADS", "__global", "*/ #error", "größe", "9", "M_PI", "float", "a\n\\"]
    values = [k("add", k.position, number + 1) for number in range(len(names))]
    for value, name in zip(values, names, strict=True):
        value.name = name
    k.location = ir.Location("*/\n#error", 1, "\n#error")
    k.require(k("lt", k.position, 9), exception=type("\n#error\\", (Exception,), {}))
    k.collect(*values)
    plan = k.plan()
    plan = Plan(replace(plan.kernel, name="\n#error\\"), plan.arguments, None)
    assert run(on.load(plan), [(0, 2)]) == [[tuple(range(1, 11)), tuple(range(2, 12))]]


def test_a_failed_build_is_a_short_error(on, monkeypatch):
    monkeypatch.setattr("fanfold.devices.gpu.codegen.status.WORDS", "not C;\n" * 500)
    with pytest.raises(ff.DeviceError) as caught:
        ff.mapreduce(lambda x: x * 977, ff.sum, range(5), on=on)
    assert 'on="cpu"' in str(caught.value) and len(str(caught.value)) < 800


def test_new_numbers_and_new_functions_of_the_same_text_build_nothing(on, monkeypatch):
    context, sources = on.open(), []
    build = context.build
    monkeypatch.setattr(
        context, "build", lambda source, names: sources.append(source) or build(source, names)
    )
    for scale in 3, 5:
        mapper = eval("lambda x, scale: x * scale + 8191")
        total = ff.mapreduce(mapper, ff.sum, range(scale), params={"scale": scale}, on=on)
        assert total == sum(x * scale + 8191 for x in range(scale))
    assert len(sources) == 1
