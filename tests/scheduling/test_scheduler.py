"""The scheduler alone, over scripted devices whose partials are the spans that they were fed."""

import functools
import operator
import random
import threading
import time
from dataclasses import dataclass, field

import pytest

from fanfold.devices.protocol import Cancelled, RecordFailed
from fanfold.scheduling.scheduler import Scheduler
from fanfold.scheduling.work import Loaded

PATIENCE = 20  # seconds after which a test counts as hung


@dataclass
class Script:
    """What records do. It is a job's work, and the program of each of its devices."""

    workers: int = 4
    grain: int = 1
    failing: set = field(default_factory=set)
    deciding: set = field(default_factory=set)
    endless: set = field(default_factory=set)
    before_feed: object = None
    devices: tuple = ("scripted",)
    cost: object = None
    sequential: bool = False
    rates: dict = field(default_factory=dict)
    overheads: dict = field(default_factory=dict)
    latecomers: object = None
    fed: list = field(default_factory=list)
    threads: set = field(default_factory=set)

    @property
    def programs(self):
        return [Loaded(name, self) for name in self.devices]

    @property
    def stops(self):
        return bool(self.deciding)

    def open(self, cancel):
        return Spans(self, cancel)

    def merge(self, *partials):
        return functools.reduce(operator.add, partials)

    def decided_at(self, spans):
        return min(
            (p for p in self.deciding if any(start <= p < stop for start, stop in spans)), default=None
        )


class Spans:
    def __init__(self, script, cancel):
        self.script, self.cancel, self.spans = script, cancel, []

    def feed(self, span):
        script = self.script
        assert self.spans is not None, "a lost accumulator was used again"
        script.fed.append((span.start, span.stop))
        script.threads.add(threading.get_ident())
        if script.before_feed:
            script.before_feed(span)
        spans, self.spans = self.spans, None
        special = script.failing | script.deciding | script.endless
        position = min((p for p in special if span.start <= p < span.stop), default=None)
        if position in script.failing:
            raise RecordFailed(position, ValueError(position), None)
        if position in script.endless:
            deadline = time.monotonic() + PATIENCE
            while not self.cancel.value:
                assert time.monotonic() < deadline, "an endless record was never cancelled"
                time.sleep(0.0005)
            raise Cancelled
        self.spans = [*spans, (span.start, span.stop if position is None else position + 1)]

    def drain(self):
        spans, self.spans = self.spans, []
        return spans


def run(script, *stops):
    scheduler = Scheduler(script, lambda records: None)
    for stop in stops:
        scheduler.advance(stop)
    return scheduler


def covered_prefix(spans):
    """How far the spans cover the positions from 0 without a gap. No position may be covered twice."""
    ordered = sorted(spans)
    assert all(left[1] <= right[0] for left, right in zip(ordered, ordered[1:], strict=False))  # noqa: RUF007
    reached = 0
    for start, stop in ordered:
        if start == reached:
            reached = stop
    return reached


@pytest.mark.parametrize("count", [0, 1, 2, 63, 64, 65, 10**6 + 1, 2**40 + 3, 2**62])
@pytest.mark.parametrize(("workers", "grain"), [(1, 1), (2, 64), (7, 1024)])
def test_every_position_is_counted_once(count, workers, grain):
    spans = run(Script(workers, grain), count).partial()
    assert covered_prefix(spans) == sum(stop - start for start, stop in spans) == count


def test_stretches_add_up_and_nothing_beyond_one_is_touched():
    script = Script()
    scheduler = run(script)
    for stop in (5, 4096, 4097, 10**7):
        scheduler.advance(stop)
        assert max(end for _, end in script.fed) == covered_prefix(scheduler.partial()) == stop


def test_spans_end_on_the_grain():
    script = Script(workers=3, grain=256)
    run(script, 10**5 + 7, 10**7 + 1)
    assert {stop for _, stop in script.fed if stop % 256} == {10**5 + 7, 10**7 + 1}


@pytest.mark.parametrize("remembered", [{}, {"scripted": 1e12}])
def test_a_few_records_use_every_worker(remembered):
    meeting = threading.Barrier(4, timeout=PATIENCE)
    script = Script(workers=4, grain=64, before_feed=lambda span: meeting.wait(), rates=dict(remembered))
    assert covered_prefix(run(script, 8).partial()) == 8
    assert len(script.threads) == 4


def test_only_a_short_job_without_long_loops_runs_on_the_calling_thread():
    def ran_here(script, count):
        run(script, count)
        return threading.get_ident() in script.threads

    assert ran_here(Script(cost=10), 100)
    assert not ran_here(Script(cost=None, rates={"scripted": 1e12}), 1)
    assert not ran_here(Script(cost=10, rates={"scripted": 1e20}), 10**9)


def test_a_brief_job_is_shared_by_the_caller_and_a_few_of_many_workers():
    meeting, met = threading.Barrier(4, timeout=PATIENCE), set()

    def meet_once(span):
        if threading.get_ident() not in met:
            met.add(threading.get_ident())
            meeting.wait()

    script = Script(workers=64, cost=10, before_feed=meet_once, rates={"scripted": 1e9})
    assert covered_prefix(run(script, 10**6).partial()) == 10**6
    assert len(script.threads) == 4 and threading.get_ident() in script.threads


@pytest.mark.parametrize("seed", range(150))
def test_a_job_ends_as_a_sequential_loop_would(seed):
    rng = random.Random(seed)
    count = rng.choice([12, 300, 10**5])
    marked = sorted(rng.sample(range(count), rng.randint(1, 6)))
    kinds = [rng.choice(["failing", "deciding"])]
    kinds += [rng.choice(["failing", "deciding", "endless"]) for _ in marked[1:]]
    script = Script(rng.randint(1, 5), rng.choice([1, 8]))
    script.before_feed = lambda span: time.sleep(rng.choice([0, 0, 0.0003]))
    for position, kind in zip(marked, kinds, strict=True):
        getattr(script, kind).add(position)
    if kinds[0] == "failing":
        with pytest.raises(RecordFailed) as failed:
            run(script, count)
        assert failed.value.position == marked[0]
    else:
        scheduler = run(script, count)
        assert scheduler.ledger.decided_at == marked[0]
        assert covered_prefix(scheduler.partial()) > marked[0]


def test_records_lost_with_a_failure_run_again_if_they_might_stop_the_job():
    class FailsFirst(Spans):
        """Like a device that runs records together, and finds a failure before it commits any."""

        def feed(self, span):
            if span.start <= 90 < span.stop:
                raise RecordFailed(90, ValueError(), None)
            super().feed(span)

    script = Script(workers=1, grain=128, deciding={80})
    script.open = lambda cancel: FailsFirst(script, cancel)
    assert run(script, 100).ledger.decided_at == 80


def test_a_fault_in_a_device_cancels_the_rest_and_reaches_the_caller():
    def fault(span):
        if span.start > 0:
            raise MemoryError("no room")

    with pytest.raises(MemoryError, match="no room"):
        run(Script(workers=2, endless={0}, before_feed=fault), 2)


def test_workers_have_stopped_before_an_interrupt_propagates():
    script = Script(workers=3, endless={0, 1, 2})
    running = []

    class Watched(Spans):
        def feed(self, span):
            running.append(span)
            try:
                super().feed(span)
            finally:
                time.sleep(0.01)
                running.remove(span)

    def interrupt(records):
        if len(running) == 3:
            raise KeyboardInterrupt

    script.open = lambda cancel: Watched(script, cancel)
    with pytest.raises(KeyboardInterrupt):
        Scheduler(script, interrupt).advance(3)
    assert running == []


def test_what_is_kept_about_spans_is_bounded():
    meeting = threading.Barrier(2, timeout=PATIENCE)
    most = 0
    script = Script(workers=2, before_feed=lambda span: meeting.wait())
    scheduler = run(script)
    for stop in range(2, 3000, 2):
        scheduler.advance(stop)
        most = max(most, *map(scheduler.ledger.held_by, scheduler._workers))
    assert most <= 256
    assert covered_prefix(scheduler.partial()) == 2998


def test_several_devices_share_a_job():
    meeting = threading.Barrier(4, timeout=PATIENCE)
    script = Script(workers=2, devices=("a", "b"), before_feed=lambda span: meeting.wait())
    scheduler = run(script, 4)
    assert {name: device.share for name, device in scheduler.devices().items()} == {"a": 0.5, "b": 0.5}
    script.before_feed = None
    scheduler.advance(10**6)
    assert covered_prefix(scheduler.partial()) == 10**6


def test_a_cheap_first_record_does_not_hand_one_worker_all_the_rest():
    script = Script(workers=2)
    run(script, 16)
    assert max(stop - start for start, stop in script.fed) <= 4


def test_less_than_a_grain_each_is_one_span_each():
    script = Script(workers=3, grain=64)
    run(script, 150)
    assert sorted(script.fed) == [(0, 50), (50, 100), (100, 150)]
