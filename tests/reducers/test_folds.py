import functools
import itertools
import math
import operator
import random

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.reducers import as_reducer

pytestmark = pytest.mark.filterwarnings("error")


def same(x):
    return x


def in_the_fixed_tree(combine, records):
    """`records` holds a list of values for each position."""
    level = [functools.reduce(combine, values) if values else None for values in records]
    while len(level) > 1:
        pairs = zip(level[::2], [*level[1::2], None], strict=False)
        level = [b if a is None else a if b is None else combine(a, b) for a, b in pairs]
    return level[0]


def some_floats(n):
    for step in range(n * n % 7 % 3):
        yield 1 / (n + step + 0.1)


@pytest.mark.parametrize("count", [2, 65, 1500])
def test_rounding_follows_the_fixed_tree(on, count):
    expected = in_the_fixed_tree(operator.add, [list(some_floats(n)) for n in range(count)])
    assert_same_bits(
        ff.mapreduce(some_floats, ff.reducer(lambda a, b: a + b, 0.0), range(count), on=on), expected
    )


def test_order_is_kept(on):
    def compose(f, g):
        return f[0] * g[0] % 1009, (f[1] * g[0] + g[1]) % 1009

    def mapper(n):
        return n % 1008 + 1, n % 13

    reducer = ff.reducer(compose, (1, 0), finish=lambda f: f[1])
    assert (
        ff.mapreduce(mapper, reducer, range(300), on=on)
        == functools.reduce(compose, map(mapper, range(300)))[1]
    )


def merge_means(a, b):
    count = a[0] + b[0]
    return count, (a[0] * a[1] + b[0] * b[1]) / count


@pytest.mark.parametrize(
    ("mapper", "combine", "identity", "expected"),
    [
        (lambda n: n / 7, lambda a, b: max(a, b), 0, 99 / 7),
        (lambda n: 6 * n, lambda a, b: math.gcd(a, b), 0, 6),
        (lambda n: (1, n / 10), merge_means, (0, 0.0), (99, 5.0)),
        (lambda n: 1 + 1 / n, lambda a, b: a * b, 1, 100),
        (lambda n: 10**16 * (n % 2), lambda a, b: a + b, 0, 5 * 10**17),
        (lambda n: np.float32(n / 3), lambda a, b: a + b, 0, 1650),
        (lambda n: np.array([n, 1.0]), lambda a, b: a + b, np.zeros(2), [4950, 99]),
    ],
)
def test_lawful_reducers_raise_no_alarm(on, mapper, combine, identity, expected):
    assert ff.mapreduce(mapper, ff.reducer(combine, identity), range(1, 100), on=on) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("combine", "identity"), [(lambda a, b: a + b, 1), (lambda a, b: a * b, 0), (lambda a, b: min(a, b), 0)]
)
def test_an_identity_must_be_neutral(on, combine, identity):
    for _ in range(2):
        with pytest.raises(ff.InputError, match=f"{identity} is not an identity"):
            ff.mapreduce(same, ff.reducer(combine, identity), range(1, 9), on=on)


@pytest.mark.parametrize("combine", [lambda a, b: a - b, lambda a, b: (a + b) / 2, lambda a, b: abs(a - b)])
def test_a_reducer_that_is_not_associative_warns(on, combine):
    with pytest.warns(ff.LawWarning, match="not associative") as caught:
        ff.mapreduce(lambda n: n**3 + 0.5, ff.reducer(combine, 0.0), range(64), on=on)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: b if b else a])
def test_a_keyed_reducer_must_be_exact_and_commutative(on, combine):
    with pytest.warns(ff.LawWarning, match="may vary from run to run"):
        ff.mapreduce(lambda n: (n % 7, 1 / (n + 3)), ff.by_key(ff.reducer(combine, 0.0), 7), range(50), on=on)


def test_a_reducer_may_have_no_identity(on):
    last = ff.reducer(lambda a, b: b, None)
    assert [ff.mapreduce(float, last, range(n), on=on) for n in (0, 5)] == [None, 4.0]
    greatest = ff.by_key(ff.reducer(max, None), 3)
    assert ff.mapreduce(lambda n: (n % 2, n), greatest, range(5), on=on).tolist() == [4, 3, None]


def test_an_identity_may_be_past_the_range_of_the_values(on):
    assert_same_bits(ff.mapreduce(same, ff.reducer(min, 1000), np.uint8([7, 3]), on=on), np.uint8(3))


def test_a_finish_that_fails_on_the_identity_means_no_value(on):
    with pytest.raises(ff.NoValueError):
        ff.mapreduce(same, ff.reducer(operator.add, 0, lambda total: 1 / total), range(0), on=on)


def test_combine_must_be_a_function():
    with pytest.raises(ff.ArgumentError, match="a function of two values"):
        ff.reducer(0, max)


def test_python_folds_any_objects():
    def extend(a, b):
        a += b
        return a

    assert ff.mapreduce(str, ff.reducer(operator.add, ""), range(12), on="python") == "01234567891011"
    assert ff.mapreduce(lambda n: {n % 3}, ff.reducer(operator.or_, set()), range(9), on="python") == {
        0,
        1,
        2,
    }
    assert ff.mapreduce(lambda n: [n], ff.reducer(extend, []), range(9), on="python") == list(range(9))


@pytest.mark.parametrize("covered", [False, True])
def test_tallies_merge_in_any_order(covered):
    fold = ff.reducer(operator.add, 0.0)
    reducer = as_reducer(
        (fold, ff.stats, ff.argmax, ff.first, ff.top(3), ff.collect, ff.histogram(4, (0, 1)))
    )
    chance = random.Random(1)
    cuts = [0, *sorted(chance.sample(range(3000), 40)), 3000]
    spans = list(itertools.pairwise(cuts))
    chance.shuffle(spans)

    def tally_of(start, stop):
        tally = reducer.tally()
        for n in range(start, stop):
            for value in some_floats(n):
                tally.add(n, value)
        if covered:
            tally.cover(start, stop)
        return tally

    total = reducer.tally()
    for span in spans:
        total.merge(tally_of(*span))
    for _ in range(2):
        assert_same_bits(total.result(), tally_of(0, 3000).result())
    assert len(total.tallies[0].nodes) < (12 if covered else 500)
