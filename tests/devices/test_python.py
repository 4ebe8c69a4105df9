import json
import threading
import traceback
import warnings

import numpy as np
import pytest

import fanfold as ff


def run(mapper, reducer, *inputs, **options):
    return ff.mapreduce(mapper, reducer, *inputs, on="python", **options)


def test_any_library_and_any_object():
    assert (
        run(lambda line, key: json.loads(line)[key], ff.sum, ['{"n": 1}', '{"n": 2}'], params={"key": "n"})
        == 3
    )


def test_records_run_once_in_order_on_the_calling_thread():
    seen = []
    run(lambda i: seen.append((i, threading.get_ident())), ff.count, range(5000), until=bool)
    assert seen == [(i, threading.get_ident()) for i in range(5000)]


def test_a_failure_runs_no_record_twice():
    seen = []
    with pytest.raises(ZeroDivisionError):
        run(lambda i: seen.append(i) or 0 // (700 - i), ff.any, range(1000))
    assert seen == list(range(701))


def test_nothing_runs_after_the_record_that_decides():
    seen = []

    def mapper(i):
        for ordinal in range(3):
            seen.append((i, ordinal))
            yield i < 500

    assert run(mapper, (ff.any, ff.all), range(1000)) == (True, False)
    assert seen[-1] == (500, 0)


def test_inputs_are_read_only():
    rows = np.zeros((2, 2))
    with pytest.raises(ValueError, match="read-only"):
        run(lambda row: row.fill(1), ff.count, rows)
    assert rows.flags.writeable


def test_numpy_arithmetic_is_silent_as_in_compiled_code():
    with warnings.catch_warnings(action="error"):
        assert run(lambda x, n: 1 / x + n * n, ff.sum, np.zeros(1), np.int8([100])) == np.inf


def test_an_error_keeps_its_traceback_and_cause():
    def parse(line):
        try:
            return int(line)
        except ValueError as error:
            raise KeyError(line) from error

    with pytest.raises(KeyError, match=r"record 1, at .* in parse\(\)") as raised:
        run(lambda line: parse(line), ff.sum, ["1", "x"])
    assert [frame.name for frame in traceback.extract_tb(raised.tb)][-2:] == ["<lambda>", "parse"]
    assert isinstance(raised.value.__cause__, ValueError)
    assert raised.value.__context__ is raised.value.__cause__


def test_stop_iteration_is_an_error_like_any_other():
    with pytest.raises(StopIteration, match="record 0"):
        run(next, ff.sum, [iter(())])


def test_a_job_inside_a_mapper_stays_in_python_unless_told_otherwise():
    inner = ff.Job(abs, ff.sum)
    used = []

    def note(on):
        used.extend(inner.run(range(3), on=on).report.shares)

    run(note, ff.count, [None, "cpu"])
    note(None)
    assert used == ["python", "cpu", "cpu"]
