import numpy as np
import pytest
from cpu_sketches import Sketch, assert_agree, awkward
from guard_pages import beside_guard_page

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.types import Type
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import runnable_targets

COUNT = 131
SPANS = [(0, 1), (1, 64), (64, COUNT)]


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("type", [Type.BOOL, Type.I16, Type.F32, Type.F64], ids=str)
def test_strided_arrays_are_never_read_past_their_ends(type, side):
    for steps in (1, -1), (2, -3), (4, 9):
        k = Sketch()
        views = [
            beside_guard_page(awkward(type, (COUNT - 1) * abs(step) + 1), side)[::step] for step in steps
        ]
        k.collect(*map(k.element, views))
        assert_agree(k, SPANS, [(3, COUNT)], [(COUNT - 128, COUNT)])


def test_unaligned_swapped_and_repeated_elements():
    records = np.zeros(COUNT, [("tag", "u1"), ("x", ">f8"), ("n", ">i2"), ("y", "<f4")])
    records["x"], records["n"] = awkward(Type.F64, COUNT), awkward(Type.I16, COUNT)
    records["y"] = awkward(Type.F32, COUNT)
    unaligned = np.frombuffer(b"\0" + awkward(Type.I32, COUNT).tobytes(), ">i4", offset=1)
    k = Sketch()
    k.collect(
        *map(k.element, [records["x"], records["n"], records["y"], unaligned, np.broadcast_to(7, COUNT)])
    )
    assert_agree(k, SPANS)


@pytest.mark.parametrize("step", [1, 2, 0, -1])
def test_a_stride_known_at_run_time(step):
    k = Sketch()
    data = k.array(beside_guard_page(np.arange(max((COUNT - 1) * abs(step), 0) + 1.0), "end"))
    start = k.argument(Type.I64, COUNT - 1 if step < 0 else 0)
    k.collect(k.load(data, k("add", start, k("mul", k.position, k.argument(Type.I64, step)))))
    assert_agree(k, SPANS)


def test_neighbours_wrap_as_in_python():
    k = Sketch()
    data, length = k.array(beside_guard_page(np.arange(COUNT * 1.0), "start")), k.argument(Type.I64, COUNT)
    k.collect(k.load(data, k("wrap_index", k("sub", k.position, 3), length)))
    assert_agree(k, SPANS, [(0, COUNT)])


def test_inactive_lanes_load_nothing():
    k = Sketch()
    data = k.array(beside_guard_page(np.arange(50.0), "end"))
    indexes = awkward(Type.I64, COUNT)
    index, nowhere = k.element(indexes), k.argument(Type.I64, 1 << 45)
    k.branch(k("and", k("le", 0, index), k("lt", index, 50)), lambda: k.collect(k.load(data, index)))
    k.branch(k("lt", k.position, 50), lambda: k.collect(k.load(data, k.position)))
    k.branch(k("eq", index, 12345), lambda: k.collect(k.load(data, nowhere)))
    empty = k.array(np.zeros(0), 8)
    k.branch(k("eq", index, 12345), lambda: k.collect(k.load(empty, constant(Type.I64, 0))))
    assert_agree(k, SPANS)


@pytest.mark.parametrize("size", [4, 8, 16, 32, 64])
@pytest.mark.parametrize("type", [Type.F32, Type.I64], ids=str)
def test_tables(type, size):
    k = Sketch()
    table = ir.Table(type, "table", awkward(type, size))
    index = k("and", k.element(awkward(Type.I32, COUNT)), size - 1)
    k.collect(k.load(table, index), k.load(table, k.argument(Type.I64, 3)))
    k.branch(k("lt", k.position, size), lambda: k.collect(k.load(table, k.position)))
    assert_agree(k, SPANS)


@pytest.mark.parametrize("type", [Type.BOOL, Type.U8, Type.F64], ids=str)
def test_locals_with_uniform_and_varying_indexes(type):
    k = Sketch()
    local, size = ir.Local(type, "local", 8), constant(Type.I32, 8)
    values = k.array(awkward(type, COUNT + 8))
    choice = k.element(awkward(Type.I32, COUNT))

    def fill(i):
        k.store(local, i, k.load(values, k("add", k.position, k.convert(i, Type.I64))))
        return [TRUE]

    def shuffle(i):
        j = k("and", k("shr", choice, i), 7)

        def swap():
            a, b = k.load(local, i), k.load(local, j)
            k.store(local, i, b)
            k.store(local, j, a)

        k.branch(k("lt", j, 5), swap)
        k.branch(k("eq", j, 6), swap, rare=True)
        k.store(local, k("mod", choice, 7), k.load(local, j))
        return [TRUE]

    k.loop(size, [], fill)
    k.loop(size, [], shuffle)
    k.collect(*(k.load(local, constant(Type.I32, i)) for i in range(8)))
    assert_agree(k, SPANS)


@pytest.mark.parametrize("columns", [1, 5, 64, 75])
def test_positions_divided_into_rows(columns):
    k = Sketch()
    length = k.argument(Type.I64, columns)
    ys, xs = (k.array(beside_guard_page(np.arange(n * 1.0), "end")) for n in (4, columns))
    k.collect(k.load(ys, k("floordiv", k.position, length)), k.load(xs, k("mod", k.position, length)))
    assert_agree(k, [(0, 3), (3, 4 * columns)])


@pytest.mark.parametrize("target", runnable_targets())
def test_an_element_that_is_read_and_then_replaced(target):
    def shuffled(seed):
        cards = np.arange(32, dtype=np.int32)
        for i in range(32):
            j, k = (seed * 7 + i * i) & 31, (seed + i) & 31
            cards[i], cards[j] = cards[j], cards[i]
            if seed & i & 1:
                marked = cards[0] + 100
                cards[k], cards[j] = cards[j], marked
        return cards

    found = ff.mapreduce(shuffled, ff.collect, range(200), on=Cpu(1, target))
    np.testing.assert_array_equal(found, [shuffled(seed) for seed in range(200)])
