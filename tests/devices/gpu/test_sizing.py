"""How many launches a job takes, on a GPU that need not be here."""

from types import SimpleNamespace

import numpy as np
import pytest
from gpu_code import H100

import fanfold as ff
from fanfold.devices.gpu.program import GpuProgram


class Loaded(Exception):
    pass


class Imagined:
    """A device, and its own context, that gets no further than a program."""

    name, capabilities, memory = "cuda:0", H100, SimpleNamespace(limit=H100.memory_bytes)

    def load(self, plan):
        raise Loaded(GpuProgram(plan, self))

    def build(self, source, entries):
        return {entry: SimpleNamespace(max_threads=1024) for entry in entries}

    def resident_groups(self, function, threads):
        return 8 * H100.units

    def program(self, mapper, records):
        with pytest.raises(Loaded) as loaded:
            ff.mapreduce(mapper, ff.sum, records, on=self)
        return loaded.value.args[0]


def test_a_kernel_that_has_proved_quick_sums_gigabytes_in_one_launch():
    gpu, numbers = Imagined(), np.broadcast_to(np.float32(1), 10**9)

    def launches():
        sizes, left, count = gpu.program(abs, numbers).sizes, len(numbers), 0
        while left:
            positions = min(sizes.positions(), left)
            sizes.measure(positions, 1e-4 + positions * 4 / 3e12)
            left, count = left - positions, count + 1
        return count

    assert launches() > 1
    assert launches() == 1


def test_pieces_have_a_second_worker_even_if_their_records_are_counted():
    assert Imagined().program(abs, range(10)).workers == 1
    assert Imagined().program(len, ff.text(b"banana", 3)).workers == 2
