"""`ff.group`."""

import math

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

WORDS = ["pear", "fig", "", "fig\0", "émigré", "apple"] * 7


def values_of(key, values):
    return values


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(
    ("value", "form"),
    [
        (lambda i: i * 7 % 11, np.array),
        (lambda i: np.float32(-i), np.array),
        (lambda i: WORDS[i], list),
        (lambda i: (i % 2 * 0.5, WORDS[i], np.int8(-i)), list),
    ],
)
def test_values_come_in_record_order_or_sorted(on, value, form, sort):
    result = ff.mapreduce(lambda i: (i % 5, value(i)), ff.group(values_of, sort), range(42), on=on)
    order = sorted if sort else list
    assert_same_bits(
        list(result.items()), [(key, form(order(map(value, range(key, 42, 5))))) for key in range(5)]
    )


def test_a_records_values_keep_their_order(on, monkeypatch):
    def mapper(i):
        for j in range(900):
            yield j % 300, -1000 * i - j

    monkeypatch.setenv("FANFOLD_MEMORY", "64K")
    result = ff.mapreduce(mapper, ff.group(values_of), range(3), on=on)
    assert result == {k: [-1000 * i - j for i in range(3) for j in range(k, 900, 300)] for k in range(300)}


def test_sorted_floats(on):
    numbers = np.array([math.nan, 0.0, 2.0, -0.0, -math.inf])
    result = ff.mapreduce(lambda x: (0, x), ff.group(values_of, sort=True), numbers, on=on)
    assert_same_bits(result[0], np.array([-math.inf, 0.0, -0.0, 2.0, math.nan]))


def test_results_are_kept_as_they_are_and_none_drops_a_key(on):
    def result_for(key, values=()):
        return None if key % 3 == 0 else key if key < 4500 else {key} if key > 8990 else str(key)

    result = ff.mapreduce(lambda i: (i, i), ff.group(result_for), range(9000), on=on)
    assert_same_bits(list(result.items()), [(key, result_for(key)) for key in range(9000) if key % 3])
    assert ff.mapreduce(lambda i: (i, i), ff.group(lambda key, values: None), range(5), on=on) == {}
    assert ff.mapreduce(lambda i: (i, i), ff.group(values_of), range(0), on=on) == {}


def test_the_function_may_write_in_its_values(on):
    def doubled(key, values):
        values *= 2
        return int(values[0])

    job = ff.Job(lambda i: (0, i + 1), ff.group(doubled))
    assert all(value == {0: 2} for value in job.watch(range(3000), on=on))


def test_inside_other_keys(on):
    reducer = ff.by_key(ff.group(lambda key, values: len(values) if key else None))
    result = ff.mapreduce(lambda i: (i % 3, (i % 3 % 2, i)), reducer, range(9), on=on)
    assert result == {0: {}, 1: {1: 3}, 2: {}}


def test_an_exception_names_the_key(on):
    with pytest.raises(ZeroDivisionError) as caught:
        ff.mapreduce(lambda i: (WORDS[i], i), ff.group(lambda key, _: 1 / (len(key) - 3)), range(6), on=on)
    assert caught.value.__notes__ == ["in the function of ff.group, for the key 'fig'"]


def test_misuse():
    with pytest.raises(ff.ArgumentError, match=r"For a reducer, use ff\.by_key"):
        ff.group(ff.sum)
    with pytest.raises(ff.ArgumentError, match=r"as in ff\.group\(function\)"):
        ff.mapreduce(lambda i: (i, i), ff.group, range(3))
