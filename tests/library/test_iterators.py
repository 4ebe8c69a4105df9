"""`itertools` in a mapper gives what it does in plain Python."""

import itertools
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from bits import assert_same_bits

import fanfold as ff

ROWS = np.random.default_rng(0).normal(size=(9, 6))


def agrees(mapper, *inputs, on="cpu", **params):
    job = ff.Job(mapper, ff.collect)
    expected = job(*inputs, params=params, on="python")
    assert_same_bits(job(*inputs, params=params, on=on), expected)


def test_pairs_of_a_list_column(compiled):
    def gaps(row):
        for a, b in combinations(row.hits, 2):
            yield a - b

    table = pa.table({"hits": [row[: n % 7].tolist() for n, row in enumerate(ROWS)]})
    agrees(gaps, ff.table(table), on=compiled)


@pytest.mark.parametrize("r", [0, 1, 3])
@pytest.mark.parametrize("name", ["combinations", "combinations_with_replacement", "permutations"])
def test_choices_come_in_pythons_order(name, r):
    def digits(n, *, choose, r):
        for choice in choose(range(n), r):
            yield sum(10**place * (item + 1) for place, item in enumerate(choice))

    agrees(digits, range(6), choose=getattr(itertools, name), r=r)


def test_rows_tuples_and_generators_as_pools():
    def mapper(row):
        points = row.reshape(3, 2)
        return (
            min(abs(p - q).sum() for p, q in combinations(points, 2)),
            [a * b for a, b in combinations((x + 1 for x in row[:3]), 2)],
            max(a - b * c for a, b, c in itertools.permutations(tuple(row[:3]))),
        )

    agrees(mapper, ROWS)


def test_pairs_of_words():
    def together(line):
        for pair in combinations(line.split(), 2):
            yield pair, 1
        for pair in itertools.pairwise(line.split()):
            yield pair, 100

    job, lines = ff.Job(together, ff.by_key(ff.sum)), [b"a b c a", b"", b"b", b"c  a b"]
    assert dict(job(lines, on="cpu")) == dict(job(lines, on="python"))


@pytest.mark.parametrize("length", [3, 70])
@pytest.mark.parametrize("make", [list, np.array])
def test_a_loop_does_not_see_its_own_changes_to_the_pool(make, length):
    def mapper(n, *, make, length):
        pool = make(range(length))
        pool[n] = 7
        for (i, j), (a, b) in zip(combinations(range(3), 2), combinations(pool[:3], 2), strict=True):
            pool[i] += a * b + j
        for a, b in combinations(pool, 2):
            pool[-1] += (a + b) % 5
        return pool[0], pool[-1]

    agrees(mapper, range(3), make=make, length=length)


def test_leaving_the_loops_early():
    def first_triple(n):
        for a, b, c in combinations(range(1, n), 3):
            if a % 2:
                continue
            if a * a + b * b == c * c:
                break
        else:
            return -1
        return 100 * a + b

    agrees(first_triple, range(0, 30, 4))


def test_product():
    def mapper(n, row):
        yield from (sign * x + i for i, sign, x in itertools.product(range(n), (1, -1), row[:n]))
        yield from (a - 2.0 * b for a, b in itertools.product(range(n), repeat=2))

    agrees(mapper, range(4), ROWS[:4])


def test_one_pass_iterators():
    def mapper(n, row):
        yield from (b - a for a, b in itertools.pairwise(x for x in row[:n] if x > -1))
        yield from itertools.accumulate(itertools.chain(row[n:], row[:n]))
        yield from itertools.accumulate(row[:n], max, initial=row[-1])
        yield from itertools.chain.from_iterable(row[:i] for i in range(n))
        yield next(x for x in itertools.count(row[0], 0.5) if x > n)

    agrees(mapper, range(6), ROWS[:6])


def test_bad_counts():
    with pytest.raises(ValueError, match="r must be non-negative"):
        ff.mapreduce(lambda n: sum(1 for _ in combinations(range(n), -1)), ff.sum, range(3))
    with pytest.raises(ff.CompileError, match="has to be known before the record runs"):
        ff.mapreduce(lambda n: sum(1 for _ in combinations(range(5), n)), ff.sum, range(3))
    with pytest.raises(OverflowError, match="holds at most 1,024 items"):
        ff.mapreduce(lambda n: len(list(itertools.count(n))), ff.sum, range(3))


def test_a_count_beside_other_iterables():
    def mapper(n, row):
        yield from (x * i for x, i in zip(row[:n], itertools.count(1), strict=False))
        halves = itertools.count(n, 0.5)
        yield from map(lambda x, half, y: x * half + y, (x for x in row if x > 0), halves, row[n:])

    agrees(mapper, range(6), ROWS[:6])


def test_a_count_keeps_its_place():
    def mapper(n):
        numbers = itertools.count(n)
        return next(numbers), next(numbers), next(x for x in numbers if x % 4 == 0), next(numbers)

    agrees(mapper, range(5))


@pytest.mark.parametrize(
    "use", [lambda it: next(it) - next(it), lambda it: sum(a * b for a, b in zip(it, it, strict=False))]
)
def test_an_iterator_never_starts_again(use):
    agrees(lambda row: next(iter(row)) + sum(iter(row)), ROWS)
    with pytest.raises(ff.CompileError, match="a second pass over a generator"):
        ff.mapreduce(lambda row: use(iter(row)), ff.sum, ROWS)


@pytest.mark.parametrize("pairs", [enumerate, lambda items: zip(range(9), items, strict=False)])
def test_a_loop_over_a_list_that_grows_is_not_cut_short(pairs):
    def mapper(n, *, limit):
        queue = list(range(n))
        for index, item in pairs(queue):
            queue[index] += 1
            if index < limit:
                queue.append(item)
        return sum(queue)

    agrees(mapper, range(5), limit=0)
    with pytest.raises(RuntimeError, match="changed its length"):
        ff.mapreduce(mapper, ff.sum, range(5), params={"limit": 2})
