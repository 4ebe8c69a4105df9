"""The keyed result: as a Mapping, as Arrow, and as what another job reads."""

import math
import pickle
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

WORDS = ["b", "é", "a", "b", "", "b", "a"] * 6
COUNTS = {"": 6, "a": 12, "b": 18, "é": 6}


class Place(NamedTuple):
    name: str
    count: int


def by_word(reducer, on="cpu"):
    return ff.mapreduce(lambda i: (WORDS[i], i), ff.by_key(reducer), range(len(WORDS)), on=on)


def places_of(word):
    return [i for i, each in enumerate(WORDS) if each == word]


def test_it_is_a_read_only_mapping(on):
    counts = by_word(ff.count, on)
    assert isinstance(counts, Mapping)
    assert counts == COUNTS == counts == by_word(ff.count, "python")
    assert counts != {**COUNTS, "a": 1} and counts != {} and counts != list(COUNTS)
    assert (list(counts), list(counts.values()), len(counts)) == (list(COUNTS), list(COUNTS.values()), 4)
    assert list(reversed(counts)) == list(reversed(COUNTS))
    assert ("a", 12) in counts.items()
    for absent in "c", "ü", b"a", 1, None, ("a",), "\ud800":
        assert absent not in counts and counts.get(absent) is None
    with pytest.raises(KeyError, match="'c'"):
        counts["c"]
    with pytest.raises(TypeError):
        counts["c"] = 1
    with pytest.raises(ValueError, match="read-only"):
        by_word(ff.collect, on)["a"][0] = 1


def test_integer_keys_are_found_as_a_dict_finds_them(on):
    result = ff.mapreduce(lambda i: (i * 2, i), ff.by_key(ff.sum), range(10_000), on=on)
    assert [result.get(key) for key in (2, 2.0, np.int8(2), False)] == [1, 1, 1, 0]
    assert not any(key in result for key in (1, -1, 2.5, 20_000, 2**64, -(2**64), "2", math.nan))
    assert repr(result) == "KeyedResult({0: 0, 2: 1, 4: 2, 6: 3, 8: 4, ... 9,995 more})"
    assert dict(result.items()) == {2 * i: i for i in range(10_000)}


def test_pickling(on):
    result = by_word((ff.stats, ff.collect, ff.top(2), ff.histogram(2, (0, 50))), on)
    assert_same_bits(pickle.loads(pickle.dumps(result)), result)


def test_to_arrow(on):
    pytest.importorskip("pyarrow")
    assert by_word(ff.count, on).to_arrow().to_pydict() == {
        "key": list(COUNTS),
        "value": list(COUNTS.values()),
    }
    assert by_word(ff.collect, on).to_arrow()["value"].to_pylist() == list(map(places_of, COUNTS))
    assert by_word(ff.stats, on).to_arrow().column_names == ["key", *ff.Stats._fields]

    reducer = ff.by_key({"count": ff.count, "range": (ff.min, ff.max), "sum": ff.sum})
    table = ff.mapreduce(lambda i: (Place("x", 1), np.array([i, 1])), reducer, range(3), on=on).to_arrow()
    table.validate(full=True)
    ends = {"field_0": [0, 1], "field_1": [2, 1]}
    assert table.to_pylist() == [{"name": "x", "count": 1, "value_count": 3, "range": ends, "sum": [3, 3]}]

    nested = ff.mapreduce(lambda i: ((b"k", 0), (i, i)), ff.by_key(ff.by_key(ff.count)), range(1), on=on)
    assert nested.to_arrow().to_pylist() == [{"key_0": b"k", "key_1": 0, "value": [{"key": 0, "value": 1}]}]


def test_objects_that_arrow_cannot_hold():
    pytest.importorskip("pyarrow")
    with pytest.raises(ff.ArgumentError, match="Arrow has no column for"):
        ff.mapreduce(lambda i: (i, i), ff.group(lambda key, values: object()), range(2)).to_arrow()


@pytest.mark.parametrize("made_on", ["cpu", "python"])
def test_as_an_input(on, made_on):
    def mapper(word, value):
        stats, places, best = value["stats"], value["places"], value["best"]
        total = 0
        for place in places:
            total += int(place)
        return word, stats.count, stats.mean, len(places), total, best[0]

    result = by_word({"stats": ff.stats, "places": ff.collect, "best": ff.top(2)}, made_on)
    columns = ff.mapreduce(mapper, ff.collect, result, on=on)
    expected = [(w, len(p), sum(p) / len(p), len(p), sum(p), p[-1]) for w in COUNTS for p in [places_of(w)]]
    assert list(zip(*(column.tolist() for column in columns), strict=True)) == expected


def test_top_words_and_inputs_beside_it(on):
    counts = by_word(ff.count)
    assert ff.mapreduce(lambda w, n: (n, w), ff.top(3), counts, on=on) == [(18, "b"), (12, "a"), (6, "é")]
    assert ff.mapreduce(lambda w, n, i: n * i, ff.sum, counts, range(4), on=on) == 12 + 36 + 18
    histograms = by_word(ff.histogram(2, (0, 50)))
    assert ff.mapreduce(lambda w, h: h.values.sum() + h.edges[1], ff.sum, histograms, on=on) == 42 + 100


def test_results_of_group_as_an_input(on):
    lists = ff.mapreduce(lambda i: (i % 3, WORDS[i]), ff.group(lambda _, words: sorted(set(words))), range(5))
    assert ff.mapreduce(lambda k, words: words[-1], ff.collect, lists, on=on).tolist() == ["b", "é", "a"]


def test_an_empty_input(on):
    empty = ff.mapreduce(lambda i: (WORDS[i], i), ff.by_key(ff.collect), range(0))
    assert ff.mapreduce(lambda word, places: len(word) + len(places), ff.sum, empty, on=on) == 0


def test_as_a_lookup_table(on):
    def mapper(i, *, counts, places):
        word = WORDS[i]
        return counts[word] + counts.get("absent", 0) + (word in counts) + int(places[word][0])

    params = {"counts": by_word(ff.count), "places": by_word(ff.collect)}
    expected = [COUNTS[word] + 1 + WORDS.index(word) for word in WORDS]
    assert ff.mapreduce(mapper, ff.collect, range(len(WORDS)), params=params, on=on).tolist() == expected


def test_a_nested_result_is_refused_by_compiled_code():
    nested = ff.mapreduce(lambda i: (i, (i, i)), ff.by_key(ff.by_key(ff.sum)), range(2))
    with pytest.raises(ff.CompileError, match="with tuples as its keys"):
        ff.mapreduce(lambda key, inner: len(inner), ff.sum, nested)
