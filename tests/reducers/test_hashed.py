"""Hashed keys: each key's value is what the reducer gives for that key's records alone."""

import math
import operator
import pickle
import warnings
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

RNG = np.random.default_rng(5)
KEYS = RNG.choice([-(2**63), -7, 0, 3, 10**12, 2**63 - 1], 60)
FLOATS = RNG.standard_normal(60) * 10.0 ** RNG.integers(-3, 4, 60)
WORDS = [b"", b"a", b"a\0", b"a\0\0", b"b", b"\xff", b"a long word, with more than 16 bytes", b"ab"] * 5
NAMES = ["é", "z", "", "e", "\U0001f600", "\uffff"] * 7


class Point(NamedTuple):
    x: object
    y: object


def larger(a, b):
    return max(a, b)


REDUCERS = [
    ff.sum,
    ff.count,
    ff.mean,
    ff.stats,
    ff.min,
    ff.argmax,
    ff.all,
    ff.first,
    ff.top(3),
    ff.collect,
    ff.histogram(3, (-1, 1)),
    ff.reducer(larger, -math.inf),
    ff.reducer(larger, None, lambda x: "high" if x > 100 else [x]),
    {"n": ff.count, "range": Point(ff.min, ff.max)},
]


def alone(value, reducer, key):
    return ff.mapreduce(lambda k, x: value(x) if k == key else None, reducer, KEYS, FLOATS, on="python")


def check(on, value, reducer):
    result = ff.mapreduce(lambda k, x: (k, value(x)), ff.by_key(reducer), KEYS, FLOATS, on=on)
    assert isinstance(result, ff.KeyedResult)
    expected = {key: alone(value, reducer, key) for key in sorted(set(KEYS.tolist()))}
    assert_same_bits(list(result.items()), list(expected.items()))
    assert_same_bits([result[key] for key in expected], list(expected.values()))


@pytest.fixture(params=[None, "64K"], ids=["in memory", "little memory"])
def budget(request, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", request.param or "1G")


@pytest.mark.parametrize("reducer", REDUCERS, ids=repr)
def test_every_reducer(on, reducer, budget):
    check(on, lambda x: float(x), reducer)


@pytest.mark.parametrize(
    "value",
    [
        lambda x: np.float32(x),
        lambda x: Point(int(x), x > 0),
        lambda x: {"a": x, "b": [1, np.int8(2)]},
        lambda x: np.array([x, 1.0]),
        lambda x: np.full(9, x),
    ],
)
def test_values_of_every_form(on, value):
    check(on, value, (ff.sum, ff.stats, ff.first, ff.collect, ff.top(2), ff.argmin, ff.any))


def test_weighted_histograms(on):
    check(on, lambda x: (x, x), ff.histogram(2, (-1, 1), weighted=True))


def test_dense_keys_inside(on, budget):
    inner = ff.by_key((ff.stats, ff.collect, ff.top(2), ff.histogram(2, (0, 1))), keys=3)
    check(on, lambda x: (int(x > 0), x), inner)


@pytest.mark.parametrize("words", [WORDS, NAMES], ids=["bytes", "str"])
def test_text_keys(on, words, budget):
    result = ff.mapreduce(lambda i: (words[i], 1), ff.by_key(ff.sum), range(len(words)), on=on)
    assert_same_bits(list(result.items()), sorted(Counter(words).items()))


def test_tuple_keys(on, budget):
    def key(i):
        return Point(i % 2 == 0, (WORDS[i], np.uint64(i % 3) - np.uint64(1))), NAMES[i]

    result = ff.mapreduce(lambda i: (key(i), i), ff.by_key(ff.count), range(40), on=on)
    keys = [(Point(i % 2 == 0, (WORDS[i], (i % 3 - 1) % 2**64)), NAMES[i]) for i in range(40)]
    assert_same_bits(list(result.items()), sorted(Counter(keys).items()))


def test_integer_sums_may_pass_64_bits(on):
    result = ff.mapreduce(lambda i: (i % 2, 2**62 * (i % 2)), ff.by_key(ff.sum), range(10), on=on)
    assert_same_bits(list(result.items()), [(0, 0), (1, 5 * 2**62)])


@pytest.mark.parametrize("reducer", REDUCERS, ids=repr)
def test_nothing_emitted(on, reducer):
    assert ff.mapreduce(lambda k, x: (k, x), ff.by_key(reducer), KEYS[:0], FLOATS[:0], on=on) == {}


def test_a_mapper_that_cannot_emit(on):
    assert ff.mapreduce(lambda i: None, ff.by_key(ff.by_key(ff.sum)), range(3), on=on) == {}


def test_hashed_keys_inside_hashed_keys(on, budget):
    reducer = ff.by_key((ff.count, ff.by_key(ff.by_key(ff.collect))))
    result = ff.mapreduce(lambda i: (WORDS[i % 7], (i % 5, (-(i % 2), i))), reducer, range(300), on=on)
    expected = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for i in range(300):
        expected[WORDS[i % 7]][i % 5][-(i % 2)].append(i)
    counts = Counter(WORDS[i % 7] for i in range(300))
    assert result == {word: (counts[word], inner) for word, inner in expected.items()}
    assert isinstance(result[b"a"][1][0], ff.KeyedResult)


def test_hashed_and_dense_keys_in_turn(on, budget):
    reducer = ff.by_key(ff.by_key(ff.by_key(ff.by_key(ff.sum), keys=3)), keys=3)
    result = ff.mapreduce(lambda i: (i % 2, (i % 5, (i % 3 // 2, (i % 7, i)))), reducer, range(400), on=on)
    expected = [defaultdict(lambda: [Counter() for _ in range(3)]) for _ in range(3)]
    for i in range(400):
        expected[i % 2][i % 5][i % 3 // 2][i % 7] += i
    assert result.tolist() == expected


def test_several_dictionaries_and_running_values(on):
    job = ff.Job(lambda i: (i % 3, i), (ff.by_key(ff.max), ff.count, ff.by_key(ff.collect)))
    for greatest, count, values in job.watch(range(2500), on=on):
        assert values == {key: list(range(key, count, 3)) for key in range(3)}
        assert greatest == {key: each[-1] for key, each in values.items()}
    assert count == 2500


def test_threads_and_many_keys():
    keys = np.random.default_rng(1).integers(0, 50_000, 400_000) * 2**40
    values = np.random.default_rng(2).standard_normal(len(keys))
    reducer = ff.by_key((ff.sum, ff.top(2), ff.collect))
    result = ff.mapreduce(lambda k, x: (k, float(x)), reducer, keys, values, on=ff.cpu(threads=5))
    groups = defaultdict(list)
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        groups[key].append(value)
    assert result == {key: (math.fsum(each), sorted(each)[:-3:-1], each) for key, each in groups.items()}


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda i: (i / 2, 1), "a float cannot be a key"),
        (lambda i: ((i, np.float32(i)), 1), "a float cannot be a key"),
        (lambda i: ([i, i], 1), "a key must be an integer"),
        (lambda i: ((), 1), "a key must be an integer"),
        (lambda i: i, "emits .key, value. pairs"),
    ],
)
def test_what_cannot_be_a_compiled_key(mapper, message):
    with pytest.raises(ff.CompileError, match=message):
        ff.mapreduce(mapper, ff.by_key(ff.sum), range(3))


def test_laws_are_checked_once(on):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ff.mapreduce(lambda i: (i % 20, i), ff.by_key(ff.reducer(operator.sub, None)), range(200), on=on)
    assert 1 <= len(caught) <= 4
    assert {each.category for each in caught} == {ff.LawWarning}


class TestPlainPython:
    def counts(self, keys):
        return ff.mapreduce(lambda key: (key, 1), ff.by_key(ff.sum), keys, on="python")

    @pytest.mark.parametrize(
        "keys", [[2.5, -1.0, 2.5], [2**70, 1, 1], ["\ud800", "a"], [(1,), (), (0, 5)], [2, 0.5, True]]
    )
    def test_any_keys_that_compare_are_in_order(self, keys):
        result = self.counts(keys)
        assert_same_bits(list(result.items()), sorted(Counter(keys).items()))
        assert all(result[key] == keys.count(key) for key in keys)

    @pytest.mark.parametrize(
        "keys", [["b", 1, None, "b"], [frozenset("b"), frozenset("a")], [(1, "x"), (1, 2), (0, None)]]
    )
    def test_others_are_in_order_of_first_emission(self, keys):
        result = self.counts(keys)
        assert list(result.items()) == list(Counter(keys).items())
        assert all(result[key] == keys.count(key) for key in keys)

    def test_bad_keys(self):
        with pytest.raises(ff.ArgumentError, match="must be hashable"):
            self.counts([[1]])
        with pytest.raises(ff.InputError, match="NaN cannot be a key"):
            self.counts([(1, math.nan)])

    @pytest.mark.parametrize("reducer", [*REDUCERS[:-2], REDUCERS[-1]], ids=repr)
    def test_tallies_pickle_and_merge_in_any_order(self, reducer):
        tallies = [ff.by_key(reducer).tally() for _ in range(3)]
        for position, key in enumerate(["b", 1.0, "a", 1, "a", None, True, "b", "c"]):
            tallies[position // 3].add(position, (key, position / 4))
        results = []
        for order in (0, 1, 2), (2, 0, 1):
            total, *others = (pickle.loads(pickle.dumps(tallies[number])) for number in order)
            for other in others:
                total.merge(other)
            results.append(list(total.result().items()))
        assert_same_bits(*results)
        assert_same_bits([key for key, _ in results[0]], ["b", 1.0, "a", None, "c"])
