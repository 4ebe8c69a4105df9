import pytest
from bits import assert_same_bits

import fanfold as ff


@pytest.mark.parametrize(
    "numbers",
    [
        range(0),
        range(5, 2),
        range(131),
        range(-70, 70),
        range(0, 500, 7),
        range(100, -100, -3),
        range(2**63 - 70, 2**63),
        range(-(2**63), 2**63, 2**58),
        range(-(2**63), 2**63, 2**63 + 5),
        range(7, 8, 10**30),
    ],
    ids=str,
)
def test_any_start_and_step(on, numbers):
    values, total = ff.mapreduce(lambda i: i, (ff.collect, ff.sum), numbers, on=on)
    assert (values.tolist(), total) == (list(numbers), sum(numbers))


def test_records_are_python_ints(on):
    assert_same_bits(ff.mapreduce(lambda i: i, ff.first, range(3, 2**62, 2), on=on), 3)


def test_record_numbers_past_two_to_the_32():
    target = 2**32 + 12345
    assert ff.mapreduce(lambda i: i if i == target else None, ff.first, range(2**62)) == target


def test_the_longest_range(on):
    assert ff.mapreduce(lambda i: i > 2, ff.any, range(2**62), on=on)
    for length in (2**62 + 1, 10**30):
        with pytest.raises(ff.InputError, match=r"at most 2\*\*62 records"):
            ff.mapreduce(lambda i: i > 2, ff.any, range(length), on=on)


def test_integers_past_64_bits_need_python():
    numbers = range(2**63 - 2, 2**63 + 2)
    with pytest.raises(ff.InputError, match="do not fit in 64 bits"):
        ff.mapreduce(lambda i: i, ff.sum, numbers)
    assert ff.mapreduce(lambda i: i, ff.sum, numbers, on="python") == sum(numbers)
