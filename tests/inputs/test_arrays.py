import array
import collections
import math
import tracemalloc

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]


def same(x):
    return x


def collected(records, on):
    return ff.mapreduce(same, ff.collect, records, on=on)


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1)


LAYOUTS = {
    "strided": lambda a: a[::3],
    "reversed": lambda a: a[::-1],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned and read-only": unaligned,
    "broadcast": lambda a: np.broadcast_to(a[5], 40),
    "column": lambda a: a[:130].reshape(-1, 2)[:, 1],
    "single": lambda a: a[7:8],
    "transposed rows": lambda a: a[:129].reshape(3, -1).T,
    "rows of three axes": lambda a: a[:120].reshape(-1, 2, 3)[::2, ::-1],
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_elements_are_numpy_scalars(on, dtype):
    values = (np.arange(131) * 7 % 5).astype(dtype)
    assert_same_bits(collected(values, on), values)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout(on, layout):
    values = LAYOUTS[layout](np.linspace(-1, 1, 131))
    assert_same_bits(collected(values, on), values.astype(np.float64))


def test_an_empty_array_gives_the_identity_or_a_clear_error(on):
    assert ff.mapreduce(same, (ff.sum, ff.count), np.empty(0), on=on) == (0, 0)
    with pytest.raises(ff.Error, match="no value: the input is empty"):
        ff.mapreduce(same, ff.min, np.empty(0), on=on)


def test_arrays_are_walked_side_by_side(on):
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    assert_same_bits(
        ff.mapreduce(lambda x, y, i: x * y * i, ff.sum, a, b, range(1000), on=on), weighted(a, b)
    )


def weighted(a, b):
    return math.fsum(a * b * np.arange(len(a)))


def test_structured_records_have_attributes(on):
    dtype = [("price", ">f8"), ("size", "u1"), ("at", [("x", "i2"), ("y", "i2")]), ("pair", "f4", 2)]
    rows = np.array([(1.5, 2, (3, 4), (5, 6)), (2.5, 7, (8, 9), (10, 11))], dtype)

    def fields(row):
        return row.price, row.size, row["size"], row.at.y, row.pair[1]

    for records in (rows, rows.view(np.recarray)):
        columns = ff.mapreduce(fields, ff.collect, records, on=on)
        assert [column.tolist() for column in columns] == [[1.5, 2.5], [2, 7], [2, 7], [4, 9], [6, 11]]
    assert ff.mapreduce(lambda i, t: t[i].price, ff.sum, range(2), params={"t": rows}, on=on) == 4


class HasArray:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class HasDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__

    def __getattr__(self, name):
        raise AttributeError(name)


@pytest.mark.parametrize(
    "wrap",
    [HasArray, HasDLPack, memoryview, bytes, bytearray, lambda a: array.array("B", a), collections.deque],
)
def test_other_array_protocols(on, wrap):
    values = np.arange(200, dtype=np.uint8)
    assert_same_bits(collected(wrap(values), on), values)


def test_memory_maps_and_odd_layouts_are_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "values", ">f8", "w+", shape=2_000_000)
    mapped[-1] = 3
    job = ff.Job(same, ff.sum)
    job(mapped[1::2])
    tracemalloc.start()
    try:
        assert job(mapped[1::2]) == 3
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "wrap", [same, HasArray, lambda a: [a, a], lambda a: ff.batches([a]), lambda a: ff.product(a, range(2))]
)
def test_a_masked_array_is_never_read_as_data(wrap):
    with pytest.raises(ff.InputError, match="masked array"):
        ff.mapreduce(lambda *records: 1, ff.sum, wrap(np.ma.array([1.0, 2.0], mask=[False, True])))


class ArrowLike(HasArray):
    null_count = 1


class DictionaryLike(HasArray):
    null_count = 0
    dictionary = ArrowLike(None)


class PolarsLike(HasArray):
    def null_count(self):
        return 1


class NullableLike(HasArray):
    ndim, dtype = 1, "Float64"

    def isna(self):
        return np.isnan(self.values)


@pytest.mark.parametrize("wrap", [ArrowLike, DictionaryLike, PolarsLike, NullableLike])
def test_a_null_is_never_read_as_data(on, wrap):
    with pytest.raises(ff.InputError, match="holds nulls"):
        collected(wrap(np.array([1.0, np.nan])), on)


@pytest.mark.parametrize("words", [["to", "bé", "to"], [b"to", b"be", b"to"]])
@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize("wrap", [np.asarray, HasArray])
def test_a_column_of_text(on, words, dtype, wrap):
    counts = ff.mapreduce(lambda word: (word, 1), ff.by_key(ff.sum), wrap(np.array(words, dtype)), on=on)
    assert counts == collections.Counter(words)


@pytest.mark.parametrize("dtype", ["f2", "c16", "O", "M8[s]"])
def test_an_unsupported_dtype_is_named_and_runs_in_python(dtype):
    values = np.zeros(3, dtype)
    with pytest.raises(ff.ArgumentError, match=r'unsupported dtype .* on="python"') as raised:
        ff.mapreduce(lambda x: 1, ff.sum, values)
    assert str(values.dtype) in str(raised.value)
    assert ff.mapreduce(lambda x: 1, ff.sum, values, on="python") == 3
