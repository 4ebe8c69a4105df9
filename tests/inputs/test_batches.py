import itertools
import tracemalloc

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

VALUES = np.random.default_rng(1).normal(size=300)
ROUNDING_SUM = ff.reducer(lambda a, b: a + b, 0.0)


def same(x):
    return x


def cut(values, *places):
    return ff.batches(iter(np.split(values, places)))


@pytest.mark.parametrize("places", [(), (0, 0, 1, 1, 2, 130, 300), range(7, 300, 7)])
def test_the_value_does_not_depend_on_the_batching(on, places):
    job = ff.Job(lambda x, rng, i: x * rng.random() + i, (ff.sum, ff.argmax, ff.collect, ROUNDING_SUM))
    whole = job(VALUES, ff.trials(), range(300), on=on)
    assert_same_bits(job(cut(VALUES, *places), ff.trials(), range(300), on=on), whole)


def test_batches_of_several_inputs_need_not_line_up(on):
    job = ff.Job(lambda x, y: x - 2 * y, ff.collect)
    assert_same_bits(
        job(cut(VALUES, 5, 200), cut(VALUES[::-1], 100, 200, 201), on=on), VALUES - 2 * VALUES[::-1]
    )


def test_a_tuple_gives_several_arguments(on):
    pairs = [(np.arange(3), np.ones(3)), (np.arange(2), np.full(2, 0.5))]
    assert ff.mapreduce(lambda i, x: i * x, ff.sum, ff.batches(pairs), on=on) == 3.5


def test_batches_may_differ_in_memory_layout(on):
    table = np.arange(24.0).reshape(8, 3)
    unaligned = np.frombuffer(b"\0" + table.tobytes(), offset=1).reshape(8, 3)
    parts = [table[:1], table[::2], np.asfortranarray(table), table.astype(">f8"), table[::5][1:], unaligned]
    assert_same_bits(ff.mapreduce(same, ff.collect, ff.batches(parts), on=on), np.concatenate(parts))


def test_lists_and_ranges_as_batches(on):
    assert ff.mapreduce(same, ff.sum, ff.batches([range(3), range(3, 9, 2)]), on=on) == 18
    assert ff.mapreduce(same, ff.sum, ff.batches([[], [0.5, 1.5], [], [2.0]]), on=on) == 4


def test_the_producer_may_reuse_its_buffer(on):
    def produce():
        buffer = np.empty(50)
        for number in range(6):
            buffer[:] = number
            yield buffer

    assert_same_bits(ff.mapreduce(same, ff.collect, ff.batches(produce()), on=on), np.arange(6.0).repeat(50))


def test_memory_does_not_grow():
    def produce(count):
        return ff.batches(np.ones(100_000) for _ in range(count))

    job = ff.Job(same, ff.sum)
    job(produce(2))
    tracemalloc.start()
    try:
        assert job(produce(200)) == 20_000_000
        assert tracemalloc.get_traced_memory()[1] < 5 * 800_000
    finally:
        tracemalloc.stop()


def test_a_stop_asks_for_no_more_batches(on):
    numbers = itertools.count()
    endless = ff.batches(np.full(1024, number) for number in numbers)
    assert ff.mapreduce(same, ff.max, endless, until=lambda most: most >= 4, on=on) == 4
    assert next(numbers) == 5


def test_watch_yields_before_asking_for_the_next_batch(on):
    numbers = itertools.count(1)
    values = ff.Job(same, ff.sum).watch(ff.batches(np.array([number]) for number in numbers), on=on)
    assert list(itertools.islice(values, 3)) == [1, 3, 6]
    assert next(numbers) == 4


def test_an_error_in_the_producer_arrives_unless_the_job_has_stopped(on):
    def produce():
        yield np.arange(5)
        raise ConnectionError("gone")

    with pytest.raises(ConnectionError, match="gone"):
        ff.mapreduce(same, ff.sum, ff.batches(produce()), on=on)
    assert ff.mapreduce(same, ff.any, ff.batches(produce()), on=on)


def test_records_are_numbered_across_batches(on):
    with pytest.raises(ZeroDivisionError, match="record 4,"):
        ff.mapreduce(lambda i: 1 // i, ff.sum, ff.batches([[1, 2, 3], [4, 0]]), on=on)


@pytest.mark.parametrize("batches", [[], [np.empty(0)] * 2])
def test_no_records(on, batches):
    assert ff.mapreduce(same, (ff.sum, ff.count), ff.batches(batches), on=on) == (0, 0)
    with pytest.raises(ff.Error, match="no value"):
        ff.mapreduce(same, ff.max, ff.batches(batches), on=on)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.zeros((2, 3), np.float32), r"batch 1 of ff.batches holds float32\[3\], but .* float64\[3\]"),
        (np.zeros((2, 4)), r"holds float64\[4\]"),
        ((np.zeros((2, 3)),) * 2, r"holds float64\[3\], float64\[3\]"),
        ((np.zeros(2), np.zeros(3)), "batch 1 of ff.batches: the inputs have unequal lengths"),
        (1.5, "batch 1 of ff.batches: a batch is an array, .* not a float"),
    ],
)
def test_a_batch_unlike_the_first(on, second, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.mapreduce(lambda row: row[0], ff.sum, ff.batches([np.zeros((2, 3)), second]), on=on)


@pytest.mark.parametrize("length", [0, 5, 7, 11])
def test_a_neighbour_of_another_length(on, length):
    with pytest.raises(ff.InputError, match=f"unequal lengths: one ends after {min(length, 10)} records"):
        ff.mapreduce(max, ff.sum, cut(np.arange(10), 5), range(length), on=on)


def test_an_iterator_serves_one_job_and_a_list_any_number(on):
    job = ff.Job(same, ff.sum)
    once, again = cut(np.arange(10), 5), ff.batches([np.arange(10)])
    job.explain(once, on=on)
    assert job(once, on=on) == job(again, on=on) == job(again, on=on) == 45
    with pytest.raises(ff.InputError, match="an earlier job has used the iterator"):
        job(once, on=on)


def test_batches_need_an_iterable():
    with pytest.raises(ff.ArgumentError, match="iterable of arrays, not function"):
        ff.batches(cut)
