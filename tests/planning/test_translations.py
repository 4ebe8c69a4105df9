"""A warm call translates nothing, and is never stale."""

import functools
import gc
import weakref

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.interpreter import Interpreter
from fanfold.planning import translations

OFFSET = 0


def helper(x):
    return x


@pytest.fixture
def made(monkeypatch, tmp_path):
    """The translations made during a test."""
    made, translate = [], translations.translate
    monkeypatch.setenv("FANFOLD_CACHE", str(tmp_path))
    monkeypatch.setattr(translations, "_cache", {})
    monkeypatch.setattr(translations, "translate", lambda *job: made.append(1) or translate(*job))
    return made


def test_new_numbers_arrays_lambdas_and_reducers_translate_nothing(made):
    for n in range(40, 50):
        table = np.full(n, 2.0 * n)
        value = ff.mapreduce(
            lambda x, i, rng, k, table=table: x * k + table[i],
            {"sum": ff.sum, "most": ff.reducer(lambda a, b: max(a, b), 0.0)},
            np.ones(n),
            range(n),
            ff.trials(seed=n),
            params={"k": n},
        )
        assert value == {"sum": 3 * n * n, "most": 3 * n}
    assert len(made) == 1


def test_fresh_partials_methods_and_objects_translate_nothing(made):
    class Scaler:
        def __init__(self, k):
            self.k = k

        def __call__(self, x):
            return x * self.k

    for k in range(3):
        for mapper in (Scaler(k), Scaler(k).__call__, functools.partial(lambda k, x: x * k, k)):
            assert ff.mapreduce(mapper, ff.sum, range(4)) == 6 * k
    assert len(made) == 3


def test_each_type_is_translated_once(made):
    job = ff.Job(helper, ff.sum)
    for dtype in ["f4", "f8", "i2"] * 3:
        assert job(np.ones(5, dtype)) == 5
    assert len(made) == 3


def test_a_changed_global_closure_array_or_callee_is_seen(on, monkeypatch):
    scale, table = 1, np.zeros(1, np.int64)
    job = ff.Job(lambda i: helper(i) * scale + OFFSET + table[0], ff.first)
    assert job([5], on=on) == 5
    scale = 2
    assert job([5], on=on) == 10
    monkeypatch.setitem(globals(), "OFFSET", 0.5)
    assert job([5], on=on) == 10.5
    table[0] = 100
    assert job([5], on=on) == 110.5
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    assert job([5], on=on) == 90.5


def test_an_attribute_that_was_missing_is_seen_once_it_is_there():
    class Settings:
        pass

    given = Settings()
    job = ff.Job(lambda x: x * getattr(given, "scale", 1) + hasattr(Settings(), "extra"), ff.sum)
    assert job(range(4)) == job(range(4)) == 6
    given.scale = 5
    assert job(range(4)) == 30
    Settings.extra = None
    assert job(range(4)) == 34


def test_the_keys_of_a_dict_are_not_taken_for_others_that_equal_them():
    def first_key(_, table):
        for key, _ in table:
            return key

    for key in 0, 0.0, -0.0, False:
        found = ff.mapreduce(first_key, ff.first, range(1), params={"table": {(key, 1): 2}})
        assert repr(found) == repr(key)


def test_nothing_of_the_users_is_kept_alive(on):
    def job():
        values, table = np.ones(500), np.ones(3)

        def mapper(x):
            return sum(x * entry for entry in table)

        assert ff.mapreduce(mapper, ff.sum, values, on=on) == 1500
        return [weakref.ref(each) for each in (values, table, mapper)]

    references = job()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_a_warm_job_leaves_its_arrays_to_be_freed_at_once():
    job = ff.Job(lambda n: sum(1 for _ in range(n)), ff.sum)
    job(np.arange(500))
    gc.disable()
    try:
        values = np.arange(500)
        reference = weakref.ref(values)
        job(values)
        del values
        assert reference() is None
    finally:
        gc.enable()


def test_the_cache_is_bounded(made, monkeypatch):
    monkeypatch.setattr(translations, "_MOST_KEYS", 3)
    monkeypatch.setattr(translations, "_MOST_PER_KEY", 2)
    for number in range(5):
        job = ff.Job(eval(f"lambda i, k: k + {number}"), ff.sum)
        for k in range(3):
            assert job(range(1), params={"k": ff.const(k)}, on=Interpreter()) == k + number
    assert [len(entries) for entries in translations._cache.values()] == [2, 2, 2]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_cycle_collector_is_left_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert ff.mapreduce(helper, ff.sum, range(3)) == 3
        with pytest.raises(ff.CompileError):
            ff.mapreduce(lambda i: open(i), ff.sum, range(3))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
