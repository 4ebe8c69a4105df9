"""The simulated top level and its driver: several cores, stalls, errors, searches and cancellation."""

import ctypes
import math
import threading

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.cli.fpga import plan_of
from fanfold.devices.protocol import Cancelled, Span

pytestmark = pytest.mark.suite("fpga")

THREE = ff.fpga(cores=3, stalls=0.4, seed=5)


def product(x, y):
    return x * y


def multiples(n, *, of):
    for k in range(n % 4):
        if (n + k) % of == 0:
            yield n, np.int8(-k)


def endless_or_failing(n, *, answer, fails, hangs):
    assert n not in fails, f"{n} is refused"
    while n >= hangs:
        pass
    return n if n >= answer else None


def search(start=0, stop=3000, *, answer=10**6, fails=(-1, -1), hangs=10**6):
    params = {"answer": answer, "fails": fails, "hangs": hangs}
    return ff.mapreduce(endless_or_failing, ff.first, range(start, stop), params=params, on=THREE)


@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 1000, 20_001])
def test_every_streamed_record_is_counted_once(length):
    x, y = np.random.default_rng(length).standard_normal((2, length), np.float32)
    assert_same_bits(ff.mapreduce(product, ff.sum, x, y, on=THREE), math.fsum(x * y))


@pytest.mark.parametrize("cores", [1, 3])
def test_each_core_takes_a_record_a_cycle_and_the_report_says_so(cores):
    x = np.ones(60_000, np.float32)
    report = ff.Job(product, ff.sum).run(x, x, on=ff.fpga(cores=cores)).report
    facts = report.devices["fpga"].facts
    assert facts["simulated"] is True
    assert len(x) / cores < facts["cycles"] < 1.06 * len(x) / cores
    assert "simulated" in str(report)


def test_collect_takes_a_row_a_cycle():
    report = ff.Job(lambda n: n, ff.collect).run(range(50_000), on="fpga").report
    assert report.devices["fpga"].facts["cycles"] < 53_000


def test_stalls_slow_the_stream():
    x = np.ones(6000, np.float32)
    assert (
        ff.Job(product, ff.sum).run(x, x, on=THREE).report.devices["fpga"].facts["cycles"] > 1.5 * len(x) / 3
    )


def test_rows_come_back_in_order_through_a_slow_output_and_params_need_no_rebuild(monkeypatch):
    from fanfold.devices.fpga.simulation import verilator

    on = ff.fpga(cores=3, stalls=0.9, seed=1)
    for of in (1, 2, 7):
        rows = [row for n in range(5, 1500) for row in multiples(n, of=of)]
        numbers, steps = ff.mapreduce(multiples, ff.collect, range(5, 1500), params={"of": of}, on=on)
        assert list(zip(numbers, steps, strict=True)) == rows
        monkeypatch.setattr(verilator.Tools, "compile", None)


def test_a_reducer_that_does_not_commute_is_folded_in_the_fixed_tree():
    chained = ff.reducer(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (np.uint8(1), np.uint8(0)))
    job = ff.Job(lambda x: (x | np.uint8(1), x), chained)
    x = np.random.default_rng(1).integers(0, 256, 3001, np.uint8)
    assert_same_bits(job(x, on=THREE), job(x, on="cpu"))


def test_a_span_may_cross_a_multiple_of_2_to_the_32():
    plan = plan_of(ff.Job(lambda n: n, ff.collect), [range(2**40)])
    accumulator = THREE.load(plan).open(ctypes.c_int32())
    accumulator.feed(Span(3 * 2**32 - 5, 3 * 2**32 + 6))
    ((runs,),) = [accumulator.drain()]
    rows = np.concatenate([columns[0] for _, columns in runs.runs])
    assert rows.tolist() == list(range(3 * 2**32 - 5, 3 * 2**32 + 6))


def test_the_lowest_failure_is_raised_though_later_records_never_end():
    with pytest.raises(AssertionError, match="700 is refused") as caught:
        search(fails=(701, 700), hangs=702)
    assert "record 700" in "".join(caught.value.__notes__)


def test_a_search_ignores_all_that_lies_beyond_its_answer():
    assert search(answer=500, fails=(501, 502)) == 500
    assert search(answer=500, hangs=501) == 500
    assert search() is None
    with pytest.raises(AssertionError, match="499 is refused"):
        search(answer=500, fails=(499, 501))


def test_a_few_long_records_move_to_an_optimised_model_and_are_counted_once(monkeypatch):
    from fanfold.devices.fpga.host import links

    def steps(n):
        yield from range(n)

    built, axi_model = [], links.axi_model
    monkeypatch.setattr(links, "axi_model", lambda *a, **k: built.append(k) or axi_model(*a, **k))
    monkeypatch.setattr(links, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(links, "_PATIENCE_A_CHARACTER", 0)
    counts = range(100_000, 100_003)
    assert ff.mapreduce(steps, ff.sum, counts, on="fpga") == sum(sum(range(n)) for n in counts)
    assert built == [{}, {"optimize": True}]


def test_an_endless_record_is_cancelled_from_another_thread():
    job = ff.Job(endless_or_failing, ff.first)
    plan = plan_of(job, [range(10)], {"answer": 99, "fails": (-1, -1), "hangs": 0})
    cancel = ctypes.c_int32()
    accumulator = THREE.load(plan).open(cancel)
    threading.Timer(0.1, setattr, (cancel, "value", 1)).start()
    with pytest.raises(Cancelled):
        accumulator.feed(Span(0, 10))


def test_the_verilog_has_the_users_names_and_axi_ports():
    text = ff.Job(multiples, ff.collect).explain(range(5, 9), params={"of": 2}, on=ff.fpga(cores=3))
    for word in ("module fanfold_multiples (", "s_axi_awaddr", "m_axis_tready", " of_0"):
        assert word in text


def test_a_cpu_an_opencl_device_and_an_fpga_share_a_job_and_give_the_same_bits():
    def spin(n):
        x = np.uint32(n)
        for _ in range(n & 255):
            x = x ^ x << np.uint32(3) ^ x >> np.uint32(5)
        return x

    job, devices = ff.Job(spin, (ff.sum, ff.argmax)), ["cpu", "opencl", "fpga"]
    for device in devices:
        job(range(3000), on=device)
    expected = job(range(3_000_000), on="cpu")
    runs = (job.run(range(3_000_000), on=devices) for _ in range(20))
    shared = next(run for run in runs if len(run.report.shares) == 3 and all(run.report.shares.values()))
    assert shared.value == expected
