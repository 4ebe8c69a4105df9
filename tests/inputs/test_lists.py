from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff


class Point(NamedTuple):
    x: int
    y: float


@pytest.mark.parametrize("items", [[3, -4], [0.1, 2.0], [True, False], (5, 6), [np.float32(0.1)] * 2])
def test_items_keep_their_types(on, items):
    assert_same_bits(ff.mapreduce(lambda x: x, ff.first, items, on=on), items[0])


def test_python_numbers_are_weak_beside_numpy_scalars(on):
    value = ff.mapreduce(lambda x, y: x * y, ff.first, [0.1], np.float32([3]), on=on)
    assert_same_bits(value, 0.1 * np.float32(3))


def test_ints_among_floats(on):
    assert_same_bits(ff.mapreduce(lambda x: x / 2, ff.sum, [1, 2.5, True], on=on), 2.25)


def test_tuples_keep_the_type_of_each_field(on):
    items = [(2**60 + 1, (0.5, True)), (2, (1.5, False))]
    assert_same_bits(ff.mapreduce(lambda item: item, ff.first, items, on=on), items[0])


def test_named_tuples(on):
    assert ff.mapreduce(lambda p: p.x * p.y, ff.sum, [Point(2, 0.5), Point(3, 2.0)], on=on) == 7


@pytest.mark.parametrize("row", [list, np.array])
def test_rows(on, row):
    assert ff.mapreduce(lambda r: r[0] * r[-1], ff.sum, [row([1, 2, 3]), row([4, 5, 6])], on=on) == 27


def test_an_empty_list(on):
    assert ff.mapreduce(lambda x: x, (ff.sum, ff.count), [], on=on) == (0, 0)
    assert ff.mapreduce(lambda pair: pair[0] * pair[1], ff.sum, [], on=on) == 0


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (["a", 1], "holds a str"),
        ([1.0, None], "holds None"),
        ([[1, None]], "holds None"),
        ([{"a": 1}], "holds a dict"),
        ([1j], "holds a complex"),
        ([-1, 2**63], "does not fit in 64 bits"),
        ([[2**64]], "does not fit in 64 bits"),
        ([[1, 2], [3]], "unequal shapes"),
        ([1, [2]], "unequal shapes"),
        ([(1, 2), (3,)], "unequal lengths"),
    ],
)
def test_what_cannot_be_packed_is_named_and_runs_in_python(items, cause):
    with pytest.raises(ff.Error, match=f'{cause}.*on="python"'):
        ff.mapreduce(lambda x: 1, ff.sum, items)
    seen = []
    ff.mapreduce(seen.append, ff.count, items, on="python")
    assert list(map(id, seen)) == list(map(id, items))
