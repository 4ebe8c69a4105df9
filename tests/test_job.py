import functools
import itertools
import math
import re
import tracemalloc

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

MOMENTS = [4096, 5120, 6144, 7168, 8192, 10240]


def same(x):
    return x


def scaled(x, *, scale=1, shift):
    return x * scale + shift


class Scaler:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, x):
        return x * self.scale

    def apply(self, x):
        return x * self.scale + 1


class TestCalls:
    @pytest.mark.parametrize(
        "mapper",
        [same, functools.partial(scaled, shift=2), Scaler(3), Scaler(4).apply, abs, math.sqrt, float],
    )
    def test_any_callable_is_a_mapper(self, on, mapper):
        assert_same_bits(ff.mapreduce(mapper, ff.first, [2], on=on), mapper(2))

    def test_a_job_is_reusable(self, on):
        job = ff.Job(scaled, {"total": ff.sum, "count": ff.count})
        assert job(range(4), params={"shift": 1}, on=on) == {"total": 10, "count": 4}
        assert job([0.5], params={"shift": 1, "scale": 3}, on=on) == {"total": 2.5, "count": 1}

    def test_none_emits_nothing_and_a_generator_any_number(self, on):
        def divisors(n):
            for d in range(1, n):
                yield None if n % d else d

        assert ff.mapreduce(divisors, ff.collect, [1, 6, 4], on=on).tolist() == [1, 2, 3, 1, 2]
        assert ff.mapreduce(lambda i: i if i % 2 else None, ff.count, range(9), on=on) == 4

    @pytest.mark.parametrize(
        ("inputs", "params", "cause"),
        [
            (2, {"shift": 1}, "argument"),
            (1, {}, "shift"),
            (1, {"shift": 1, "scael": 2}, "scael"),
            (1, {"shift": 1, "x": 2}, "'x'"),
            (1, [1], "params must be a dict"),
            (1, {0: 1}, "passed by keyword"),
        ],
    )
    def test_wrong_arguments_are_refused_even_with_no_records(self, on, inputs, params, cause):
        with pytest.raises(ff.ArgumentError, match=cause):
            ff.mapreduce(scaled, ff.sum, *[range(0)] * inputs, params=params, on=on)

    def test_wrong_mappers_and_options(self):
        with pytest.raises(ff.ArgumentError, match="the mapper comes first"):
            ff.mapreduce(ff.sum, same, range(3))
        with pytest.raises(ff.ArgumentError, match="must be a function, not range"):
            ff.Job(range(3), ff.sum)
        with pytest.raises(ff.ArgumentError, match="until must be a function"):
            ff.mapreduce(same, ff.sum, range(3), until=100)

    def test_memory_does_not_grow_with_the_record_count(self):
        job = ff.Job(lambda i: i & 3, ff.sum)
        job(range(10**6))
        tracemalloc.start()
        try:
            assert job(range(10**9)) == 15 * 10**8
            assert tracemalloc.get_traced_memory()[1] < 1_000_000
        finally:
            tracemalloc.stop()


class Refused(Exception):
    pass


def refuse(i, *, at):
    if i % 1000 == at:
        raise Refused(f"not {i}")
    return i


def spin_after(i, *, last, fails):
    """Records after `last` never end."""
    while i > last:
        pass
    if fails and i == last:
        raise Refused
    return i == last


class TestErrors:
    def test_the_exception_names_the_lowest_record_and_the_line(self, on):
        with pytest.raises(Refused) as raised:
            ff.mapreduce(refuse, ff.sum, range(100, 10**7), params={"at": 777}, on=on)
        line = refuse.__code__.co_firstlineno + 2
        assert str(raised.value) == "not 777"
        assert raised.value.__notes__[-1:] == [
            f'in record 677, at {__file__}:{line} in refuse()\n    raise Refused(f"not {{i}}")'
        ]
        assert raised.value.__context__ is None

    def test_a_mapper_without_source(self, on):
        with pytest.raises(IndexError, match=r"in record 3, at <string>:1 in <lambda>\(\)$"):
            ff.mapreduce(eval("lambda i, a: a[i]"), ff.sum, range(9), params={"a": np.ones(3)}, on=on)

    @pytest.mark.parametrize("threads", [1, 2, 5])
    def test_the_lowest_failure_wins_on_any_number_of_threads(self, threads):
        divisors = np.ones(3_000_000, np.int64)
        divisors[1_234_567::1000] = 0
        for _ in range(5):
            with pytest.raises(ZeroDivisionError, match="in record 1234567,"):
                ff.mapreduce(lambda d: 1 // int(d), ff.sum, divisors, on=ff.cpu(threads))

    @pytest.mark.parametrize("last", [0, 100, 4095])
    def test_endless_records_beyond_the_end_do_not_hold_the_job(self, on, last):
        on = ff.cpu(threads=3) if on == "cpu" else on
        job = ff.Job(spin_after, ff.any)
        assert job(range(10**6), params={"last": last, "fails": False}, on=on)
        with pytest.raises(Refused, match=f"in record {last},"):
            job(range(10**6), params={"last": last, "fails": True}, on=on)

    def test_an_error_beyond_an_early_stop_is_discarded(self, on):
        job = ff.Job(lambda i, hit, at: refuse(i, at=at) == hit, ff.any)
        assert job(range(10**6), params={"hit": 500, "at": 501}, on=on)
        with pytest.raises(Refused, match="in record 500,"):
            job(range(10**6), params={"hit": 501, "at": 500}, on=on)

    def test_an_error_beyond_until_is_discarded(self, on):
        job = ff.Job(lambda i: 1 // (5120 - i), ff.count)
        assert job(range(10**6), until=lambda count: count > 5000, on=on) == 5120
        with pytest.raises(ZeroDivisionError, match="in record 5120,"):
            job(range(10**6), until=lambda count: count > 5120, on=on)


class TestUntil:
    def test_it_is_asked_on_exact_prefixes(self, on):
        asked = []
        result = ff.Job(same, ff.sum).run(range(11_000), until=asked.append, on=on)
        assert asked == [sum(range(moment)) for moment in MOMENTS]
        assert (result.value, result.report.records, result.report.stopped) == (
            sum(range(11_000)),
            11_000,
            False,
        )

    def test_a_stop_is_reproducible(self):
        job = ff.Job(lambda rng: rng.random(), ff.stats)
        results = [
            job.run(ff.trials(seed=3), until=lambda stats: stats.stderr < 3e-4, on=ff.cpu(threads))
            for threads in (1, 2, 5)
        ]
        for result in results:
            assert (result.report.records, result.report.stopped) == (2**20, True)
            assert_same_bits(result.value, job(ff.trials(2**20, seed=3)))

    def test_it_is_not_asked_while_there_is_no_value(self, on):
        asked = []
        ff.mapreduce(lambda i: i if i > 6000 else None, ff.max, range(7500), until=asked.append, on=on)
        assert asked == [6143, 7167]

    def test_batches_are_asked_at_the_same_positions(self, on):
        asked = []
        ff.mapreduce(same, ff.count, ff.batches([np.ones(3000), np.ones(2120)]), until=asked.append, on=on)
        assert asked == MOMENTS[:2]

    def test_its_own_error_arrives(self, on):
        with pytest.raises(ZeroDivisionError):
            ff.mapreduce(same, ff.sum, range(5000), until=lambda total: 1 // 0, on=on)

    def test_a_reducer_that_stops_ends_an_endless_input(self, on):
        result = ff.Job(lambda rng: rng.random() < 0.05, ff.any).run(ff.trials(seed=2), on=on)
        draws = ff.mapreduce(lambda rng: rng.random(), ff.collect, ff.trials(200, seed=2), on="python")
        assert (result.value, result.report.stopped) == (True, True)
        assert result.report.records == np.argmax(draws < 0.05) + 1


class TestWatch:
    @pytest.mark.parametrize(
        ("count", "moments"), [(0, [0]), (9, [9]), (5120, MOMENTS[:2]), (4100, [4096, 4100])]
    )
    def test_exact_prefixes_end_with_the_final_value(self, on, count, moments):
        values = list(ff.Job(same, ff.collect).watch(np.arange(count), on=on))
        assert [value.tolist() for value in values] == [list(range(moment)) for moment in moments]

    def test_gaps_are_bounded_on_an_endless_input(self):
        counts = list(itertools.islice(ff.Job(lambda rng: 1, ff.count).watch(ff.trials()), 100))
        assert counts[:6] == MOMENTS
        assert np.diff(counts).max() == 2**24

    def test_nothing_runs_between_values_or_after_closing(self):
        seen = []
        values = ff.Job(lambda rng: seen.append(1), ff.count).watch(ff.trials(), on="python")
        next(values)
        values.close()
        assert (len(seen), list(values)) == (4096, [])

    def test_until_and_early_stops_end_it(self, on):
        assert (
            list(ff.Job(same, ff.count).watch(range(10**9), until=lambda n: n > 5000, on=on)) == MOMENTS[:2]
        )
        assert list(ff.Job(lambda i: i == 4500, ff.any).watch(range(10**9), on=on)) == [False, True]

    def test_values_come_before_the_error_that_follows_them(self, on):
        values = ff.Job(lambda i: 1 // (4500 - i), ff.count).watch(range(10**6), on=on)
        assert next(values) == 4096
        with pytest.raises(ZeroDivisionError, match="in record 4500,"):
            next(values)

    def test_moments_without_a_value_are_skipped(self, on):
        job = ff.Job(lambda i: i if i > 4500 else None, ff.max)
        assert list(job.watch(range(5000), on=on)) == [4999]
        with pytest.raises(ff.Error, match="no value"):
            list(job.watch(range(4200), on=on))

    def test_a_bad_call_fails_at_once(self):
        with pytest.raises(ff.InputError, match="unequal lengths"):
            ff.Job(max, ff.sum).watch(range(2), range(3))


class TestReportAndExplain:
    def test_the_report(self):
        report = ff.Job(same, ff.sum).run(range(123_456)).report
        assert (report.records, report.stopped, report.shares) == (123_456, False, {"cpu": 1.0})
        assert 0 < report.compile_seconds < report.seconds
        assert re.fullmatch(
            r"<Report: 123,456 records in \S+ \w?s, \S+ \w?s compiling, 100% on cpu>", repr(report)
        )

    def test_explain_shows_types_and_code_and_runs_nothing(self):
        def ratio(row, n, *, weights):
            return row[0] * weights[0], 1 // n

        params = {"weights": np.ones(2, np.float32)}
        text = ff.Job(ratio, ff.sum).explain(np.ones((5, 3), np.float32), range(5), params=params)
        assert text.startswith(
            "Types:\n"
            "  arguments  float32[3], int\n"
            "  params     weights: float32[2]\n"
            "  emits      tuple[float32, int]\n"
            "  reducer    ff.sum\n\n"
            "What may be slow:\n"
        )
        assert "ratio" in text

    def test_explain_takes_an_endless_input_and_python(self):
        assert "Generator" in ff.Job(lambda rng: rng.random(), ff.sum).explain(ff.trials())
        assert "Nothing is compiled" in ff.Job(same, ff.sum).explain(range(3), on="python")
