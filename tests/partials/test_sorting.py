"""Sorting and moving columns in NumPy, against Python's own sort."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest

from fanfold.partials import sorting
from fanfold.partials.texts import Texts


def random_texts(rng, count):
    stems = [b"", b"\0" * 7, b"http://example.org/", b"x" * 300]
    tails = (bytes(rng.choices(b"\0\1a\xff", k=rng.randrange(18))) for _ in range(count))
    return rng.choices([rng.choice(stems) + tail for tail in tails], k=count)


def random_column(rng, kind, count):
    if kind == "text":
        return Texts.of(random_texts(rng, count))
    if kind == "few":
        return np.array([rng.randrange(-3, 3) for _ in range(count)], np.int8)
    if kind == "bool":
        return np.array([rng.random() < 0.5 for _ in range(count)], bool)
    # Clusters far apart, whose members differ only in bits that the first sort must leave out.
    centres = [0, 2**64 - 9, *(rng.getrandbits(63) for _ in range(40))]
    numbers = np.array([rng.choice(centres) + rng.randrange(9) for _ in range(count)], np.uint64)
    return numbers.view(np.int64) if kind == "signed" else numbers


KINDS = ["text", "few", "bool", "signed", "unsigned"]


@pytest.mark.parametrize("count", [0, 1, 50, 3000])
@pytest.mark.parametrize("kinds", [*zip(KINDS), *itertools.product(KINDS, repeat=2)], ids="-".join)
def test_order_and_distinct_rows(kinds, count):
    rng = random.Random(count)
    columns = [random_column(rng, kind, count) for kind in kinds]
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    assert sorting.order_of(columns).tolist() == sorted(range(count), key=rows.__getitem__)
    keys, places = sorting.distinct(columns)
    found = list(zip(*(column.tolist() for column in keys), strict=True))
    assert found == sorted(set(rows))
    assert [found[place] for place in places] == rows


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("keep", [1, 7, 5000])
@pytest.mark.parametrize(
    "kinds", [("few", "text", "signed"), ("bool", "few", "text"), ("bool", "text", "text")]
)
def test_keeping_the_first_rows_of_each_key(kinds, keep, descending):
    rng = random.Random(keep)
    columns = [random_column(rng, kind, 3000) for kind in kinds]
    order = list(range(3000))
    for column in reversed(columns):
        order.sort(key=column.tolist().__getitem__, reverse=descending and isinstance(column, Texts))
    groups = itertools.groupby(order, columns[0].item)
    expected = [row for _, rows in groups for row in itertools.islice(rows, keep)]
    assert sorting.order_of(columns, keep=keep, descending=descending).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_tie_and_nan_is_last(dtype):
    numbers = np.array([-math.nan, 0.0, math.inf, -0.0, -1.5, math.nan, 0.0, -math.inf], dtype)
    assert sorting.order_of([numbers]).tolist() == [7, 4, 1, 3, 6, 2, 0, 5]


def test_taking_texts_of_every_length():
    rng = random.Random(1)
    texts = [rng.randbytes(length) for length in [*range(140), 4095, 4096, 70_000]]
    rows = np.array(rng.choices(range(len(texts)), k=500))
    assert Texts.of(texts)[rows].tolist() == [texts[row] for row in rows]


def test_a_slice_pickles_only_its_own_bytes():
    pickled = pickle.dumps(Texts.of([b"a" * 10_000, b"b", b"c" * 10_000])[1:2])
    assert len(pickled) < 1000
    assert pickle.loads(pickled).tolist() == [b"b"]
