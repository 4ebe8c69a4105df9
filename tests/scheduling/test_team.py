"""Several devices on one job: late, slow, failing and stalling. The value is always that of the CPU alone."""

import gc
import random
import threading
import time
import warnings
import weakref
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.devices import selection
from fanfold.devices.protocol import Cancelled
from fanfold.inputs.files import lines
from fanfold.planning import translations
from fanfold.scheduling import members, scheduler, team
from fanfold.scheduling.progress import Progress

PATIENCE = 20  # seconds after which a test counts as hung


@dataclass(eq=False)
class Rigged:
    """The CPU, with `act(step, count, cancel)` called before each load, open, feed and drain."""

    name: str
    act: object = lambda step, count, cancel: None
    workers: int = 1
    counts: dict = field(default_factory=dict)

    def step(self, step, cancel=None):
        self.counts[step] = self.counts.get(step, 0) + 1
        self.act(step, self.counts[step], cancel)

    def load(self, plan):
        self.step("load")
        return RiggedProgram(self, ff.cpu(threads=self.workers).load(plan))


class RiggedProgram:
    def __init__(self, device, program):
        self.device, self.program = device, program
        self.workers, self.grain, self.explain = program.workers, program.grain, program.explain

    def open(self, cancel):
        if cancel.value:  # as a GPU's first transfers do
            raise Cancelled
        self.device.step("open", cancel)
        return RiggedAccumulator(self.device, self.program.open(cancel), cancel)

    def combine(self, *arguments):
        self.device.step("combine")
        return self.program.combine(*arguments)

    def facts(self):
        return {"rigged": True, "feeds": self.device.counts.get("feed", 0)}


@dataclass
class RiggedAccumulator:
    device: Rigged
    accumulator: object
    cancel: object

    def feed(self, span):
        self.device.step("feed", self.cancel)
        self.accumulator.feed(span)

    def drain(self):
        self.device.step("drain", self.cancel)
        return self.accumulator.drain()


@pytest.fixture(autouse=True)
def unmeasured():
    """With no speed remembered, a device starts on short spans, so it is fed several."""
    for entries in translations._cache.values():
        for entry in entries:
            entry.rates.clear()
            entry.overheads.clear()


@pytest.fixture
def over():
    """Set when the test ends, to free the threads of devices that have stalled."""
    event = threading.Event()
    yield event
    event.set()


def after(event):
    """Feeds nothing until the event, so that another device gets its turn."""

    def act(step, count, cancel):
        assert step != "open" or event.wait(PATIENCE)

    return act


def faulty(at, nth, fault, reached):
    def act(step, count, cancel):
        if step == at and count >= nth:
            reached.set()
            fault()

    return act


def lose_power():
    raise ff.DeviceError("the power went")


def concatenate(left, right):
    return (left[0] * right[1] + right[0]) % 1_000_003, left[1] * right[1] % 1_000_003


VALUES = np.random.default_rng(1).standard_normal(200_000)
JOBS = {
    "stats": (ff.Job(lambda x: x * x, ff.stats), lambda: [VALUES]),
    "collect": (ff.Job(lambda x: x if x > 1 else None, ff.collect), lambda: [VALUES]),
    "first": (ff.Job(lambda i: i if i > 150_000 else None, ff.first), lambda: [range(10**15)]),
    "in order": (ff.Job(lambda i: (i % 7, 31), ff.reducer(concatenate, (0, 1))), lambda: [range(10**5)]),
    "keys": (ff.Job(lambda i: (i % 1000, i), ff.by_key(ff.sum)), lambda: [range(10**5)]),
    "batches": (ff.Job(lambda x: x, ff.sum), lambda: [ff.batches(np.array_split(VALUES, 9))]),
}


def assert_same(value, expected):
    assert_same_bits(
        *(dict(each) if isinstance(each, ff.KeyedResult) else each for each in (value, expected))
    )


@pytest.mark.parametrize(("at", "nth"), [("load", 1), ("open", 1), ("feed", 1), ("feed", 3), ("drain", 2)])
@pytest.mark.parametrize("name", JOBS)
def test_a_failed_devices_spans_run_elsewhere(name, at, nth):
    (job, inputs), reached = JOBS[name], threading.Event()

    def late(step, count, cancel):
        if step == "open":
            assert reached.wait(PATIENCE)
            time.sleep(0.05)

    devices = [Rigged("frail", faulty(at, nth, lose_power, reached)), Rigged("sound", late, workers=2)]
    with pytest.warns(ff.DeviceWarning, match="frail failed.*the power went") as caught:
        result = job.run(*inputs(), on=devices)
    assert [warning.filename for warning in caught] == [__file__]
    assert_same(result.value, job(*inputs(), on="cpu"))
    assert result.report.devices["frail"].trouble == "failed: the power went"
    assert sum(result.report.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(("at", "nth"), [("feed", 3), ("drain", 2)])
@pytest.mark.parametrize("name", JOBS)
def test_a_stalled_devices_spans_run_elsewhere(name, at, nth, over, monkeypatch):
    monkeypatch.setattr(members, "_ALARMING_FACTOR", 0)  # on a busy machine, a span is expected to take long
    monkeypatch.setattr(team, "PATIENCE_SECONDS", 0.05)
    (job, inputs), reached = JOBS[name], threading.Event()

    def late(step, count, cancel):
        if step == "open":
            assert reached.wait(PATIENCE)
            time.sleep(0.15)

    devices = [Rigged("stuck", faulty(at, nth, over.wait, reached)), Rigged("sound", late, workers=2)]
    with pytest.warns(ff.DeviceWarning, match="stuck stalled"):
        result = job.run(*inputs(), on=devices)
    assert_same(result.value, job(*inputs(), on="cpu"))
    assert "x" in repr(result.report.timeline).splitlines()[0]


def test_rows_are_not_merged_on_a_device_that_may_stall():
    (job, inputs), devices = JOBS["in order"], [Rigged("a"), Rigged("b")]
    assert_same(job(*inputs(), on=devices), job(*inputs(), on="cpu"))
    assert not any("combine" in device.counts for device in devices)


def test_an_endless_job_gives_up_on_the_device_that_holds_its_answer(over, monkeypatch):
    monkeypatch.setattr(team, "PATIENCE_SECONDS", 0.05)
    reached = threading.Event()
    devices = [Rigged("stuck", faulty("feed", 1, over.wait, reached)), Rigged("sound", after(reached))]
    with pytest.warns(ff.DeviceWarning, match="stuck stalled"):
        assert ff.mapreduce(lambda i: i == 0, ff.any, range(2**62), on=devices)


def test_the_lowest_failing_record_is_found_though_the_device_that_held_it_died():
    reached, failed = threading.Event(), threading.Event()

    def die_late(step, count, cancel):
        if step == "feed":
            reached.set()
            failed.wait(0.2)
            lose_power()

    devices = [Rigged("frail", die_late), Rigged("sound", after(reached))]
    with pytest.raises(ZeroDivisionError) as caught, warnings.catch_warnings(action="ignore"):
        ff.mapreduce(lambda i: 1 // (i % 5000), ff.sum, range(10**6), on=devices)
    failed.set()
    assert "in record 0," in caught.value.__notes__[0]


def test_a_job_starts_and_ends_without_a_device_that_is_still_compiling(over):
    slow = Rigged("slow", lambda step, count, cancel: over.wait())
    job = ff.Job(lambda i: i + 1, ff.sum)
    for _ in range(3):
        result = job.run(range(1000), on=[slow, "cpu"])
        assert result.value == 500_500
    assert result.report.shares == {"slow": 0, "cpu": 1}
    assert "0% on slow (still compiling)" in repr(result.report)
    assert slow.counts == {"load": 1}


def test_a_device_joins_when_it_has_compiled():
    begun, joined = threading.Event(), threading.Event()

    def early(step, count, cancel):
        if step == "feed" and count == 2:
            begun.set()
            assert joined.wait(PATIENCE)

    def late(step, count, cancel):
        assert begun.wait(PATIENCE)
        if step == "drain":
            joined.set()

    with warnings.catch_warnings(action="ignore"):
        result = ff.Job(lambda i: i, ff.sum).run(
            range(10**6), on=[Rigged("late", late), Rigged("early", early)]
        )
    assert result.value == sum(range(10**6))
    assert result.report.shares["late"] > 0
    assert result.report.devices["late"].facts["rigged"]


def test_when_every_device_fails_the_error_gives_each_cause():
    devices = [Rigged(name, faulty("feed", 1, lose_power, threading.Event())) for name in "ab"]
    with pytest.raises(ff.DeviceError, match="every device has failed") as caught:
        with warnings.catch_warnings(action="ignore"):
            ff.mapreduce(lambda i: i, ff.sum, range(1000), on=devices)
    assert "a: the power went" in str(caught.value) and "b: the power went" in str(caught.value)


def test_an_error_that_is_not_the_devices_ends_the_job():
    def run_out():
        raise MemoryError("no room")

    reached = threading.Event()
    devices = [Rigged("a", faulty("feed", 1, run_out, reached)), Rigged("b", after(reached))]
    with pytest.raises(MemoryError, match="no room"):
        ff.mapreduce(lambda i: i, ff.sum, range(10**12), on=devices)


def test_a_missing_device_is_an_error_however_quick_the_others_are():
    absent = Rigged("absent")
    absent.check = lose_power
    with pytest.raises(ff.DeviceError, match="the power went"):
        ff.mapreduce(lambda i: i, ff.sum, range(10), on=["cpu", absent])


def test_an_interrupt_stops_every_device(monkeypatch):
    running = []

    def spin(step, count, cancel):
        if step == "feed":
            running.append(cancel)
            while not cancel.value:
                time.sleep(0.001)
            running.remove(cancel)
            raise Cancelled

    def interrupt(progress, done):
        if len(running) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ff.mapreduce(lambda i: i, ff.sum, range(10**6), on=[Rigged("a", spin), Rigged("b", spin)])
    assert running == []


def test_a_job_keeps_no_array_alive():
    values = np.arange(10.0**5)
    alive = weakref.ref(values)
    gc.disable()
    try:
        ff.mapreduce(lambda x: x, ff.sum, values, on=[Rigged("a"), Rigged("b")])
        del values
        deadline = time.monotonic() + PATIENCE
        while alive() is not None and time.monotonic() < deadline:
            time.sleep(0.005)
    finally:
        gc.enable()
    assert alive() is None


def erratic(rng, over):
    """Fails, hangs, dawdles or obeys a cancel, at random."""
    chance = rng.choice([0.02, 0.1, 0.3])

    def act(step, count, cancel):
        if step in ("feed", "drain", "open") and rng.random() < chance:
            match rng.choice(["fail", "hang", "dawdle", "dawdle", "dawdle", "wait", "wait"]):
                case "fail":
                    lose_power()
                case "hang" if cancel is not None:
                    over.wait()
                case "dawdle":
                    time.sleep(rng.random() / 200)
                case "wait" if step == "feed":
                    while not cancel.value and not over.wait(0.001):
                        pass
                    raise Cancelled

    return act


@pytest.fixture(scope="module")
def numbers_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("team") / "numbers.txt"
    path.write_text("".join(f"{i * i}\n" for i in range(30_000)))
    return path


@pytest.mark.parametrize("seed", range(80))
def test_the_value_is_the_same_whatever_befalls_the_other_devices(seed, over, numbers_file, monkeypatch):
    monkeypatch.setattr(team, "PATIENCE_SECONDS", 0.002)
    monkeypatch.setattr(lines, "PIECE_BYTES", 1 << 13)
    rng = random.Random(seed)
    files = [(ff.Job(len, reducer), lambda: [ff.lines(numbers_file)]) for reducer in (ff.collect, ff.argmax)]
    job, inputs = rng.choice([*JOBS.values(), *files, *files])
    until = rng.choice([None, None, lambda value: False])
    dawdling = Rigged("sound", lambda step, count, cancel: time.sleep(0.0005), rng.randint(1, 2))
    devices = [dawdling, *(Rigged(name, erratic(rng, over), rng.randint(1, 3)) for name in "ab")]
    with warnings.catch_warnings(action="ignore", category=ff.DeviceWarning):
        result = job.run(*inputs(), on=rng.sample(devices, 3), until=until)
    expected = job.run(*inputs(), on="cpu", until=until)
    assert_same(result.value, expected.value)
    assert result.report.records == expected.report.records


class TestReserves:
    @pytest.fixture
    def gpu(self, monkeypatch):
        gpu = Rigged("gpu")
        monkeypatch.setattr(selection, "_default", selection.Reinforced)
        monkeypatch.setattr(selection, "cuda_devices", lambda: (gpu,))
        return gpu

    def test_a_short_job_leaves_the_gpu_alone(self, gpu):
        assert ff.Job(lambda i: i - 1, ff.sum).run(range(10**6)).report.shares == {"cpu": 1}
        assert gpu.counts == {}

    def test_a_long_job_calls_on_it(self, gpu, monkeypatch):
        monkeypatch.setattr(scheduler, "_RESERVE_KERNEL_SECONDS", 0.01)
        job = ff.Job(lambda rng: rng.random(), ff.stats)
        result = job.run(ff.trials(), until=lambda stats: gpu.counts.get("drain", 0) > 3)
        assert list(result.report.shares) == ["cpu", "gpu"] and result.report.shares["gpu"] > 0
        assert_same_bits(result.value, job(ff.trials(result.report.records), on="cpu"))

    def test_it_joins_in_the_middle_of_a_stretch(self, gpu, monkeypatch):
        monkeypatch.setattr(scheduler, "_RESERVE_KERNEL_SECONDS", 0.01)
        count = 1 << 31  # too many to end before the first tick
        assert ff.mapreduce(lambda i: i ^ 5, ff.sum, range(count)) == count * (count - 1) // 2
        assert gpu.counts["load"] == 1


def test_the_timeline_has_a_row_for_each_device_and_keeps_names_as_text():
    report = ff.Job(lambda i: i, ff.sum).run(range(10**8), on=[Rigged("<a&b>"), "cpu"]).report
    rows = repr(report.timeline).splitlines()
    assert [row.partition(" ")[0] for row in rows[:2]] == ["<a&b>", "cpu"]
    assert any(mark in "".join(rows[:2]) for mark in "#-")
    picture = ElementTree.fromstring(report.timeline._repr_svg_())
    assert {"<a&b>", "cpu"} <= {element.text for element in picture}
