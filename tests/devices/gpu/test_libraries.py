"""Arrays of the real CuPy and PyTorch, written on a stream that is not the default one."""

import numpy as np
import pytest

import fanfold as ff

pytestmark = pytest.mark.suite("gpu")

NUMBERS = np.arange(1 << 22)


def in_cupy():
    cupy = pytest.importorskip("cupy")
    return cupy.cuda.Stream(non_blocking=True), cupy.asarray


def in_torch():
    torch = pytest.importorskip("torch")
    return torch.cuda.stream(torch.cuda.Stream()), lambda array: torch.from_numpy(array).cuda()


@pytest.mark.parametrize("library", [in_cupy, in_torch])
def test_an_array_is_read_where_it_is_once_it_is_written(library):
    stream, upload = library()
    with stream:
        array = upload(NUMBERS)
        for _ in range(100):
            array += 1
        result = ff.Job(lambda x, *, table: x * table[3], ff.sum).run(array[1::2], params={"table": array})
    assert (result.value, list(result.report.shares)) == ((NUMBERS[1::2] + 100).sum() * 103, ["cuda:0"])
