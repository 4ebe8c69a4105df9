"""Lists whose length only the record decides, against plain Python."""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.devices.interpreter import Interpreter

ROWS = np.random.default_rng(0).normal(size=(12, 8))


def agrees(mapper, *inputs, on="cpu", **params):
    job = ff.Job(mapper, ff.collect)
    assert_same_bits(job(*inputs, params=params, on=on), job(*inputs, params=params, on="python"))


class Muon(NamedTuple):
    pt: float
    charge: int


def test_a_selection_and_its_pairs(on):
    def mapper(event):
        muons = [Muon(pt, q) for pt, q in zip(event.pt, event.q, strict=True) if pt > -0.5]
        yield from (a.pt + b.pt for a, b in itertools.combinations(muons, 2) if a.charge != b.charge)
        yield from (
            a * q for (a, _), (_, q) in itertools.combinations(zip(event.pt, event.q, strict=True), 2)
        )
        if len(muons) > 1:
            first, second = sorted(muons, reverse=True)[:2]
            yield first.pt - second.pt

    pt = [row[: n % 7].tolist() for n, row in enumerate(ROWS)]
    agrees(mapper, ff.table(pa.table({"pt": pt, "q": [[int(9 * x) % 2 for x in row] for row in pt]})), on=on)


def test_a_stack_that_is_read_before_it_is_written():
    def rising(row):
        stack = []
        for x in row:
            while stack and stack[-1] > x:
                stack.pop()
            stack.append(x)
        return len(stack), stack[0], sum(stack), np.array(stack, np.float32).max()

    agrees(rising, ROWS)


def test_the_operations_of_a_list():
    def mapper(n):
        items = list(range(n))
        items[-1] += 10
        items += items
        items.extend((7, 8))
        items.insert(2 - n, -1)
        items.reverse()
        middle = items.pop(n - 1)
        yield from [*items[1::2], middle] + items[:-3] + [1, 2, 3][n % 3 :]  # noqa: RUF005
        yield from reversed(items)
        yield from (
            items.index(8) if 8 in items else -1,
            items.count(1),
            int(3 in items),
            int(items == items[:]),
            max(items),
        )

    agrees(mapper, range(1, 6))


def test_lists_that_replace_each_other_in_a_loop():
    def mapper(n):
        older, newer = [1], [n, 2]
        for step in range(n):
            older, newer = newer, older
            if step % 3:
                newer = [x + step for x in newer + older if x % 3]
        yield from older
        yield from newer

    agrees(mapper, range(8))


def test_the_items_widen_with_what_is_added():
    def mapper(n):
        totals, total = [], 0
        for step in range(n):
            totals.append(total)
            total += step / 2
        yield from (float(x) for x in totals)

    agrees(mapper, range(6))


def test_text_and_rows_as_items():
    def longer_words(line):
        words = [(word, len(word)) for word in line.split() if len(word) > 1]
        return sorted([*words, (b"m", 0)])[len(words) // 2]

    job, lines = ff.Job(longer_words, ff.by_key(ff.sum)), [b"zz a yyy ab", b"", b"bb cc"]
    assert dict(job(lines, on="cpu")) == dict(job(lines, on="python"))

    def nearby(x, *, rows):
        near = [row for row in rows if row[0] < x]
        return sum(p[1] * q[2] for p, q in itertools.pairwise(near)) + 0 * x

    agrees(nearby, ROWS[:, 0], rows=ROWS)


def test_sorting_and_accumulating_a_vector_of_any_length():
    def mapper(row):
        kept = row[row > 0]
        yield from np.cumsum(np.sort(kept)[::-1]) * np.cumprod(kept) - np.minimum.accumulate(kept)

    agrees(mapper, ROWS, on=Interpreter())


def test_errors_are_pythons():
    with pytest.raises(IndexError, match="pop from empty list"):
        ff.mapreduce(lambda n: list(range(n)).pop(), ff.sum, range(3))
    with pytest.raises(IndexError, match="index 2 is out of bounds for size 2"):
        ff.mapreduce(lambda n: list(range(n))[2], ff.sum, range(2, 5))


def test_the_limit_is_not_for_a_handler_to_catch():
    def mapper(n):
        try:
            return list(range(n))[-1]
        except OverflowError:
            return -1

    assert ff.mapreduce(mapper, ff.sum, [1, 1024]) == 1023
    with pytest.raises(OverflowError, match="holds at most 1,024 items"):
        ff.mapreduce(mapper, ff.sum, [1, 1025])


def grows_under_its_loop(n):
    queue = list(range(n))
    for item in queue:
        if item > 2:
            queue.append(0)
    return len(queue)


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda n: len([[i] for i in range(n)]), "and that holds a list"),
        (lambda n: len([(1, 2), *range(n)]), "and whose items are not alike"),
        (lambda n: list(range(n)), "of a length that is not known"),
        (grows_under_its_loop, "a loop over a list that it makes longer"),
    ],
)
def test_refusals(mapper, message):
    with pytest.raises(ff.CompileError, match=message):
        ff.mapreduce(mapper, ff.collect, range(3))
