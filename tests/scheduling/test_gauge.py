"""Span sizes, against devices that exist only as numbers, on a clock that the test moves."""

import math
from types import SimpleNamespace

import pytest

from fanfold.scheduling import members
from fanfold.scheduling.gauge import Gauge
from fanfold.scheduling.timeline import Log, Period
from fanfold.scheduling.work import Loaded


@pytest.mark.parametrize("rate", [1e2, 1e6, 1e11])
@pytest.mark.parametrize("overhead", [1e-5, 1e-3, 0.1])
def test_the_rate_and_the_overhead_are_found(rate, overhead):
    gauge, size = Gauge(0.0, None, even=True), 1
    for _ in range(20):
        gauge.measure(size, overhead + size / rate)
        size = max(gauge.span_size(math.inf), 1)
    assert gauge.rate == pytest.approx(rate, rel=0.02)
    assert gauge.overhead == pytest.approx(overhead, rel=0.02)


def seconds_for(records, *devices):
    """Each device is its rate and its overhead."""
    team = [members.Member(Loaded("", SimpleNamespace()), Gauge(0.0, None, even=True)) for _ in devices]
    for member in team:
        member.engaged = True
    ends, sizes, now = [0.0] * len(team), [0] * len(team), 0.0
    while any(member.engaged for member in team):
        now, place = min((ends[place], place) for place, member in enumerate(team) if member.engaged)
        member, (rate, overhead) = team[place], devices[place]
        if member.since is not None:
            member.gauge.measure(sizes[place], now - member.since)
            member.since = None
        sizes[place] = records and min(members.span_size(member, team, records, 1, now), records)
        member.engaged = sizes[place] > 0
        if member.engaged:
            records -= sizes[place]
            member.since, member.expected = now, member.gauge.seconds_for(sizes[place])
            ends[place] = now + overhead + sizes[place] / rate
    assert records == 0
    return now


@pytest.mark.parametrize("ratio", [1, 10, 100, 10**6])
def test_devices_end_together(ratio):
    rates = 1e9, 1e9 / ratio
    assert seconds_for(10**9, *((rate, 2e-5) for rate in rates)) < 1.005 * 1e9 / sum(rates)


def test_a_device_with_a_high_overhead_gets_long_spans():
    assert seconds_for(10**11, (1e10, 0.01), (1e8, 1e-5)) < 1.02 * 10


def test_the_last_heavy_records_go_to_the_device_that_will_finish_them_first():
    assert seconds_for(23, (10, 0), (1, 0)) == pytest.approx(2.1)


def test_a_long_jobs_log_stays_small_and_keeps_its_total():
    log = Log()
    for step in range(20_000):
        log.periods.append(Period("cpu", "running", step, step + 0.5, 1.0))
        log.compact()
    assert len(log.periods) < 5000
    assert sum((each.ended - each.began) * each.busy for each in log.periods) == pytest.approx(10_000)
