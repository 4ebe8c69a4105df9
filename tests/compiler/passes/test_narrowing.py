import numpy as np
from handmade import Sketch, optimized_job, statements

import fanfold as ff
from fanfold.compiler import ir
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.types import Type


def wide_in_loops(kernel):
    """The varying 64-bit integers that loops compute or carry."""
    values = []
    for loop in statements(kernel, ir.Loop):
        values += [*loop.results, *(value for each in ir.walk(loop.body) for value in ir.results_of(each))]
    varying = varying_values(kernel.body, {kernel.position})
    return [value for value in values if value in varying and value.type in (Type.I64, Type.U64)]


def test_an_iteration_count():
    def escape_time(c):
        z, steps = np.float32(0), 0
        while steps < 100 and z < 2:
            z, steps = z * z + c, steps + 1
        return steps

    assert not wide_in_loops(optimized_job(escape_time, ff.collect, np.float32([-1, 0.26, 1])))


def test_a_permutation_held_in_a_list():
    def shuffled(key):
        state, j = list(range(256)), 0
        for i in range(256):
            j = (j + state[i] + int(key)) & 255
            state[i], state[j] = state[j], state[i]
        return state[(state[1] + state[j]) % 256]

    kernel = optimized_job(shuffled, ff.collect, np.uint8([0, 200]))
    assert not wide_in_loops(kernel)
    assert not statements(kernel, ir.Check)
    assert {store.buffer.type for store in statements(kernel, ir.Store)} == {Type.I32}


def test_a_walk_of_a_known_length():
    def farthest(x):
        place = best = 0
        for step in range(100):
            place += 1 if x * step % 1 < 0.5 else -1
            best = max(best, abs(place))
        return best

    kernel = optimized_job(farthest, ff.collect, np.float32([0.37, 0.51]))
    carried = statements(kernel, ir.Loop)[0].carried
    assert [value.type for value in carried] == [Type.I32, Type.I32]


def test_high_bits_that_nothing_reads():
    def hashed(x):
        h = np.int64(x)
        for _ in range(50):
            h = h * 6364136223846793005 + 12345
        return h & 0xFFFFFFFF

    with np.errstate(over="ignore"):
        assert not wide_in_loops(optimized_job(hashed, ff.collect, np.int32([1, -7])))


def test_a_bin_goes_straight_from_a_float_to_a_short_key():
    def bin_of(x):
        return (int(x * 100), 1) if 0 <= x < 1 else None

    kernel = optimized_job(bin_of, ff.by_key(ff.count, keys=100), np.array([0.5, np.nan, 0.99]))
    assert [op.result.type for op in statements(kernel, "convert")] == [Type.I32]
    assert statements(kernel, ir.Emit)[0].key.type is Type.I32


def test_division_of_numbers_that_are_not_negative_is_unsigned():
    k = Sketch()
    x = k.column(Type.I64, [-(2**63), -8, 0, 2**63 - 1])
    k.emit(
        k.op("floordiv", x, 7),
        k.op("floordiv", k.op("max", x, 0), 7),
        k.op("floordiv", k.op("and", x, 99), 7),
    )
    assert [op.result.type for op in statements(k.optimized(), "floordiv")] == [Type.I64, Type.U64, Type.U32]


def test_one_cheap_operation_is_not_worth_packing_for():
    k = Sketch()
    k.emit(k.op("and", k.column(Type.I64, [1, -2]), 1))
    assert not statements(k.optimized(), "convert")


def test_addresses_stay_linear_in_the_position():
    k = Sketch()
    data, n = k.array(np.arange(99.0)), k.argument(Type.I64, 3)
    k.emit(k.load(data, k.op("add", k.op("mul", k.position, 3), 1)), k.op("mod", k.position, n))
    kernel = k.optimized({k.position: (0, 20), n: (1, 5)})
    assert {op.result.type for op in statements(kernel, ir.Op)} == {Type.I64, Type.U64}
