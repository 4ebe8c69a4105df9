"""`ff.collect` of one value a record writes each to its place in the result."""

import ctypes

import numpy as np
from cpu_sketches import Sketch, on_cpu

import fanfold as ff
from fanfold.compiler.types import Type
from fanfold.devices.cpu.accumulators.placed import Sheet
from fanfold.devices.protocol import Span

COUNT = 100_003


def test_each_call_has_a_result_of_its_own():
    job = ff.Job(lambda i, *, factor: (i * factor, i % 3 == 0), ff.collect)
    results = [job(range(COUNT), params={"factor": factor}, on=ff.cpu(threads=3)) for factor in (1, 2, 3)]
    for factor, (products, thirds) in enumerate(results, 1):
        np.testing.assert_array_equal(products, np.arange(COUNT) * factor)
        np.testing.assert_array_equal(thirds, np.arange(COUNT) % 3 == 0)


def test_changing_a_running_value_leaves_the_next_alone():
    for value in ff.Job(lambda i: i, ff.collect).watch(range(COUNT), on="cpu"):
        np.testing.assert_array_equal(value, np.arange(len(value)))
        value[:] = -1
    assert len(value) == COUNT


def test_nan_is_canonical():
    data = np.full(COUNT, -1, np.int32).view(np.float32)
    assert (
        ff.mapreduce(lambda x: x, ff.collect, data, on="cpu").tobytes()
        == np.float32(np.nan).tobytes() * COUNT
    )


def test_no_row_of_a_sheet_is_handed_out_twice():
    sheet = Sheet([Type.I64], 100)
    (first,), (second,), (again,) = sheet.take(0, 50), sheet.take(50, 100), sheet.take(49, 60)
    assert first.base is second.base is not again.base


def test_a_span_writes_nothing_past_its_end():
    k = Sketch()
    k.collect(k.position)
    program = on_cpu(k.plan())
    program.sheets = {0: Sheet([Type.I64], 200)}
    accumulator = program.open(ctypes.c_int32())
    for start, stop in (77, 200), (5, 77), (0, 5):
        accumulator.feed(Span(start, stop))
    (part,) = accumulator.drain()
    np.testing.assert_array_equal(part.runs[0][1][0].base, np.arange(200))
