import gc

import cuda_stand_in
import numpy as np
import pytest
from cuda_stand_in.producer import CopyingGpuArray, GpuArray, OldGpuArray

import fanfold as ff
from fanfold import dlpack
from fanfold.reach import Reach

pytestmark = pytest.mark.suite("cuda")

NUMBERS = np.arange(50_000) ** 2


def same(x):
    return x


def uploads(*arguments, **options):
    """A job's value, and whether it sent as much as one array."""
    before = cuda_stand_in.count("bytes to 0")
    value = ff.mapreduce(*arguments, **options)
    return value, cuda_stand_in.count("bytes to 0") - before > 10_000


@pytest.mark.parametrize("cls", [GpuArray, OldGpuArray])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[3::2], np.s_[::-1], np.s_[:0]], ids=str)
def test_an_input_is_used_in_place_once_its_producer_has_written_it(cls, view):
    array = cls(NUMBERS[view])
    assert uploads(same, ff.sum, array, on="cuda") == (NUMBERS[view].sum(), False)


def test_params_closures_and_scalars_are_used_in_place():
    grid = NUMBERS.reshape(500, 100).T
    rows, flags = GpuArray(grid), GpuArray(NUMBERS % 3 == 0)
    params = {"pair": (flags, GpuArray(np.array(2.5, np.float32)))}

    def mapper(i, *, pair):
        return rows[i, 7] * pair[0][i] * pair[1]

    expected = (grid[:, 7] * (NUMBERS[:100] % 3 == 0) * 2.5).sum()
    assert uploads(mapper, ff.sum, range(100), params=params, on="cuda") == (expected, False)
    rows = GpuArray(2 * grid)
    assert uploads(mapper, ff.sum, range(100), params=params, on="cuda") == (2 * expected, False)


def test_batches_are_used_in_place():
    batches = [GpuArray(part) for part in np.split(NUMBERS, 2)]
    assert uploads(same, ff.sum, ff.batches(batches), on="cuda") == (NUMBERS.sum(), False)


@pytest.mark.parametrize("device", [0, 1])
def test_by_default_a_job_goes_to_its_arrays(device):
    result = ff.Job(same, ff.sum).run(GpuArray(NUMBERS, device))
    assert (result.value, list(result.report.shares)) == (NUMBERS.sum(), [f"cuda:{device}"])


def test_the_memory_is_held_for_the_job_and_no_longer():
    array = GpuArray(NUMBERS)
    memory, values = array.memory, ff.Job(same, ff.sum).watch(array, on="cuda")
    del array
    next(values)
    gc.collect()
    assert memory() is not None
    assert [*values][-1] == NUMBERS.sum()
    del values
    assert memory() is None


@pytest.mark.parametrize("on", ["cpu", "python", "cuda:1", ["cpu", "cuda:0"]], ids=str)
def test_another_device_gets_a_copy_or_says_how_to_make_one(on):
    assert ff.mapreduce(same, ff.sum, CopyingGpuArray(NUMBERS[::-1]), on=on) == NUMBERS.sum()
    batches = ff.batches([NUMBERS, CopyingGpuArray(NUMBERS), CopyingGpuArray(NUMBERS[::-1])])
    assert ff.mapreduce(same, ff.sum, batches, on=on) == 3 * NUMBERS.sum()
    with pytest.raises(ff.ArgumentError, match=r'is on cuda:0.*on="cuda:0" alone.*\.cpu\(\) in PyTorch'):
        ff.mapreduce(same, ff.sum, GpuArray(NUMBERS), on=on)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-2]], ids=str)
def test_the_part_that_a_rank_is_sent_holds_data(view):
    from fanfold.cluster.caller.cutting import cut
    from fanfold.inputs.reading import as_source

    part = cut(as_source(CopyingGpuArray(NUMBERS[view]), compiled=True), 10, 20).source.array
    dlpack.fetch([part], ["cpu"])
    assert np.array_equal(part, NUMBERS[view][10:20])


def test_a_checkpoint_knows_a_param_by_its_elements():
    def digest(value):
        return Reach(contents=True).digest({"table": value})

    assert digest(CopyingGpuArray(NUMBERS)) == digest(NUMBERS) != digest(CopyingGpuArray(NUMBERS + 1))


def test_a_constant_is_a_copy():
    assert np.array_equal(ff.const(CopyingGpuArray(NUMBERS)).value, NUMBERS)


@pytest.mark.parametrize("dtype", [np.float16, np.complex64])
def test_an_unsupported_dtype_is_named(dtype):
    with pytest.raises(ff.ArgumentError, match=f"unsupported dtype {np.dtype(dtype)}"):
        ff.mapreduce(same, ff.sum, GpuArray(np.ones(4, dtype)), on="cuda")


def test_a_producers_refusal_is_passed_on():
    class Learning(GpuArray):
        def __dlpack__(self, **options):
            raise BufferError("use tensor.detach()")

    with pytest.raises(ff.ArgumentError, match=r"cannot borrow this Learning.*use tensor.detach"):
        ff.mapreduce(same, ff.sum, Learning(NUMBERS), on="cuda")
