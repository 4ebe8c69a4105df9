"""Merging and finishing many keys in native loops, on several threads, against fractions and plain Python."""

import math
import threading
from fractions import Fraction

import numpy as np
import pytest
from bits import assert_same_bits
from exactly import nearest, nearest_root, true_moments

import fanfold as ff
from fanfold.partials import adding, crew, quotients, rounding, unions, wide
from fanfold.partials.formats import Digits
from fanfold.partials.merging import merge_digits


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(crew, "RANGE_KEYS", 32)
    for module in adding, quotients, rounding, unions:
        monkeypatch.setattr(module, "LEAST_KEYS", 16)
    with crew.of(3):
        yield


def digits_of(integers, low):
    rows = max(each.bit_length() for each in integers) // 32 + 1
    digits = [[each >> 32 * row & 2**32 - 1 for each in integers] for row in range(rows - 1)]
    digits.append([each >> 32 * (rows - 1) for each in integers])
    return Digits(low, np.array(digits), np.zeros(len(integers), np.uint8))


def integers_of(part, low):
    return [sum(d << 32 * at for at, d in enumerate(key, part.low - low)) for key in part.digits.T.tolist()]


def test_a_crew_keeps_the_order_and_to_its_size():
    def note(item):
        meeting.wait(20)
        return item, threading.get_ident(), crew.has_company()

    meeting = threading.Barrier(3)
    items, threads, nested = zip(*crew.each(note, range(12)), strict=True)
    assert items == tuple(range(12)) and len(set(threads)) == 3 and not any(nested)
    with pytest.raises(ZeroDivisionError):
        crew.each(lambda item: 1 / item, [3, 2, 1, 0])


@pytest.mark.parametrize("keys", [0, 1, 32, 33, 65, 1000])
def test_ranges_cover_the_keys(keys):
    ranges = crew.each_range(lambda chunk: range(keys)[chunk], keys)
    assert [key for each in ranges for key in each] == list(range(keys))
    assert all(min(keys, 16) <= len(each) <= 32 for each in ranges)


@pytest.mark.parametrize("bits", [40, 62, 63])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_digits_add_exactly(bits, count):
    rng, keys = np.random.default_rng(bits), 101
    parts = [
        Digits(
            low, np.asarray(rng.integers(-(2**bits), 2**bits, (2, keys)), order=order), np.zeros(keys, "u1")
        )
        for low, order in zip(rng.choice([-3, -2, 2], count).tolist(), "CFCCCCCCC", strict=False)
    ]
    expected = [sum(key) for key in zip(*(integers_of(part, -3) for part in parts), strict=True)]
    assert integers_of(merge_digits(parts, keys), -3) == expected


def test_one_overflow_is_seen_wherever_it_is():
    for key in range(43):
        digits = np.ones((1, 43), np.int64)
        digits[0, key] = 2**62 if key % 2 else -(2**62) - 1
        part = Digits(0, digits, np.zeros(43, np.uint8))
        assert integers_of(merge_digits([part, part], 43), 0) == [2 * each for each in digits[0].tolist()]


def beside_ties(rng, power, divisors, room):
    """For each divisor, a dividend whose quotient or root is a float or a tie, or one unit from that."""
    for divisor in divisors:
        result = int(rng.integers(2**53, 2**54)) >> int(rng.choice([0, 0, 0, 1, 30]))
        yield (result**power * divisor << power * int(rng.integers(room))) + int(rng.integers(-1, 2))


def counts_of(rng, size):
    return rng.choice([2, 3, 4, 7, 1000, 2**20, 2**21 - 1, 2**21, 2**33], size)


@pytest.mark.parametrize(("low", "room"), [(-2, 90), (0, 300), (-9, 600), (-9, 900), (-36, 90), (29, 90)])
def test_means_beside_ties(low, room):
    rng = np.random.default_rng(room)
    counts = counts_of(rng, 300)
    totals = [each * int(rng.choice([-1, 1])) for each in beside_ties(rng, 1, counts.tolist(), room)]
    totals[:3], counts[:3] = [0, 0, -5], [0, 3, 1]
    pairs = zip(totals[1:], counts[1:].tolist(), strict=True)
    expected = [math.nan, *(nearest(total * Fraction(2) ** (32 * low) / count) for total, count in pairs)]
    assert_same_bits(wide.means(digits_of(totals, low), counts), np.array(expected))


@pytest.mark.parametrize(("low", "room"), [(-2, 20), (0, 90), (-9, 250), (-9, 400), (-19, 40), (14, 40)])
@pytest.mark.parametrize(("power", "extra"), [(1, 0), (2, 0), (2, 1)], ids=["variance", "deviation", "error"])
def test_deviations_beside_ties(low, room, power, extra):
    rng = np.random.default_rng(room)
    counts = counts_of(rng, 100).tolist()
    # Each key's values are moved by a whole number, which leaves their spread as it is.
    moves = rng.integers(-(2**60), 2**60, len(counts)).tolist()
    spreads = list(beside_ties(rng, power, [(n - 1) * n**extra for n in counts], room))
    totals = [n * move for n, move in zip(counts, moves, strict=True)]
    squares = [spread + total * move for spread, total, move in zip(spreads, totals, moves, strict=True)]
    found = wide.moments(digits_of(totals, low), [(digits_of(squares, 2 * low - 1), 32)], np.array(counts))
    variances = [
        spread * Fraction(4) ** (32 * low) / (n - 1) for spread, n in zip(spreads, counts, strict=True)
    ]
    expected = [
        (nearest(v), nearest_root(v), nearest_root(v / n)) for v, n in zip(variances, counts, strict=True)
    ]
    assert_same_bits(found[1:], np.array(expected).T.copy())


def test_usual_keys_are_settled_natively():
    counts, totals = np.arange(2, 50), digits_of([7] * 48, 0)
    assert quotients.means(totals, counts).tolist() == (7 / counts).tolist()
    variances, *_ = quotients.deviations(totals, digits_of([49] * 48, 0), counts)
    assert variances.tolist() == (49 / counts).tolist()


@pytest.mark.parametrize("keys", [200, None])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_stats_of_many_keys(keys, dtype):
    rng = np.random.default_rng(5)
    names, values = rng.integers(1, 200, 700), (rng.normal(size=700) * 2.0**60).astype(dtype)
    values[names == 5] = values[0]
    job = ff.Job(lambda name, value: (name, value), ff.by_key(ff.stats, keys=keys))
    result = job(names, values, on=ff.cpu(6))
    for name in np.unique(names).tolist():
        own = values[names == name]
        fields = "mean", "var", "std", "stderr", "min", "max"
        found = [getattr(result, each)[name] if keys else getattr(result[name], each) for each in fields]
        assert_same_bits(np.array(found[:4]), np.array(true_moments(own)))
        assert found[4:] == [own.min(), own.max()]


def test_keys_that_saw_no_number_have_no_spread():
    values = np.tile([1.0, 2.0], 40)
    values[[0, 2, 4, 6, 7]] = math.inf, -math.inf, math.nan, math.inf, -math.inf
    stats = ff.mapreduce(lambda i, x: (i // 2, x), ff.by_key(ff.stats, keys=41), range(80), values)
    assert_same_bits(stats.mean, np.array([math.inf, -math.inf, math.nan, math.nan, *[1.5] * 36, math.nan]))
    assert_same_bits(stats.var, np.array([*[math.nan] * 4, *[0.5] * 36, math.nan]))


@pytest.mark.parametrize("batches", [4, 7])
def test_many_fillings_unite_in_pairs(batches, monkeypatch):
    monkeypatch.setattr("fanfold.scheduling.scheduler._MOST_HELD", 1)  # so each span drains
    rng = np.random.default_rng(batches)
    parts = [(rng.integers(300, size=200), rng.random(200)) for _ in range(batches)]
    result = ff.mapreduce(lambda *pair: pair, ff.by_key((ff.sum, ff.max)), ff.batches(parts), on=ff.cpu(4))
    names, values = map(np.concatenate, zip(*parts, strict=True))
    groups = {name: values[names == name] for name in np.unique(names).tolist()}
    assert list(result.items()) == [(name, (math.fsum(own), own.max())) for name, own in groups.items()]
