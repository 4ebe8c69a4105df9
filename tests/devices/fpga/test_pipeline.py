"""What the compiler makes of a mapper: its size, its cycles in simulation, and its bits."""

import functools
import math

import numpy as np
import pytest
from bits import assert_same_bits
from cpu_sketches import assert_agree_around_failures, on_cpu, run
from random_programs.comparison import find_difference, report
from random_programs.kernels import RECORDS, random_kernel
from random_programs.mappers import random_program

import fanfold as ff
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Plan

pytestmark = pytest.mark.suite("fpga")

RNG = np.random.default_rng(6)
FLOATS = RNG.uniform(-2, 2, 300).astype(np.float32)


def plan_of(mapper, reducer, *inputs, **params):
    plans = []

    class Watching(Interpreter):
        def load(self, plan):
            plans.append(plan)
            return super().load(plan)

    ff.Job(mapper, reducer).explain(*inputs, params=params, on=Watching())
    return plans[0]


def blueprint(mapper, reducer, *inputs, **params):
    from fanfold.devices.fpga.pipeline import compile_core

    plan = plan_of(mapper, reducer, *inputs, **params)
    return compile_core(plan.kernel, plan.arguments)


def total(core, resource):
    return sum(getattr(cost, resource) for cost in core.costs().values())


def agrees(mapper, reducer, *inputs, stalls=0.0, **params):
    job = ff.Job(mapper, reducer)
    assert_same_bits(*(job(*inputs, params=params, on=on) for on in (ff.fpga(stalls=stalls), "cpu")))


def cycles(mapper, reducer, *inputs, **params):
    """Of all the records as one span, once that is seen to give what the CPU does."""
    plan, spans = plan_of(mapper, reducer, *inputs, **params), [(0, len(inputs[0]))]
    program = ff.fpga().load(plan)
    assert run(program, spans) == run(on_cpu(plan), spans)
    return program.facts()["cycles"]


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return steps


def test_branches_and_small_local_arrays_take_one_record_a_cycle():
    def mapper(n):
        counts = np.zeros(4, np.uint8)
        for shift in range(4):
            counts[n >> shift & 3] += 1
        return int(counts[n & 3]) if n % 3 else n * n

    assert not blueprint(mapper, ff.sum, range(4000)).loops
    assert cycles(mapper, ff.sum, range(4000)) < 1.05 * 4000


def test_loops_of_unequal_lengths_take_one_step_a_cycle():
    records = range(1, 1000)
    assert cycles(collatz_steps, ff.sum, records) < 1.15 * sum(map(collatz_steps, records))


def test_a_float_sum_over_the_rows_of_a_param_takes_one_row_a_cycle():
    def pull(here, *, bodies):
        total = np.float32(0)
        for x, y, mass in bodies:
            total += mass * (x - here) - y
        return total

    bodies, places = FLOATS.reshape(100, 3), np.tile(FLOATS, 3)
    assert [memory.depth for memory in blueprint(pull, ff.collect, places, bodies=bodies).memories] == [
        512
    ] * 3
    assert cycles(pull, ff.collect, places, bodies=bodies) < 1.05 * len(places) * len(bodies)


def test_a_swap_in_a_local_array_takes_two_cycles():
    def shuffled(key):
        state, j = np.arange(256, dtype=np.uint8), np.uint8(0)
        for i in range(256):
            j += state[i] + np.uint8(key & 255)
            state[i], state[j] = state[j], state[i]
        return state[state[1]]

    assert cycles(shuffled, ff.collect, range(240)) < 1.05 * 240 * (256 + 2 * 256)


def test_fewer_records_are_in_flight_when_their_arrays_are_large():
    def mapper(n):
        seen = np.empty(2**14, np.int32)
        for i in range(20):
            seen[i * 800] = n * i
        return seen[n % 20 * 800] // (n + 1)

    core = blueprint(mapper, ff.collect, range(50))
    assert total(core, "ram_bits") <= 2 * 32 * 2**14 < core.depth * 32 * 2**14
    agrees(mapper, ff.collect, range(50))


def test_a_loop_waits_while_its_rows_have_nowhere_to_go():
    def divisors(n):
        for d in range(n & 255):
            yield n, d
            if d & 1:
                yield d, n

    agrees(divisors, ff.collect, range(150), stalls=0.8)


@pytest.mark.filterwarnings("ignore:this reducer")
def test_a_fold_gets_its_rows_in_order_though_records_end_out_of_it():
    mixed = ff.reducer(lambda a, b: (3 * a + b) & 0xFFFFF, 0)
    agrees(lambda n: collatz_steps(n) if n & 7 else None, mixed, range(1, 1500), stalls=0.3)


@pytest.mark.filterwarnings("ignore:this reducer")
def test_a_fold_may_read_params_and_loop_a_fixed_number_of_times():
    table, rounds = RNG.integers(0, 256, 256), 3

    def mix(a, b):
        for _ in range(3):
            a = table[(a + b + rounds) & 255]
        return a

    agrees(lambda n: n & 255, ff.reducer(mix, 0), range(300))


def test_what_depends_only_on_params_is_left_to_the_host():
    def mapper(n, *, base, rate):
        powers, power = np.zeros(64, np.int64), 1
        for i in range(64):
            powers[i], power = power, power * base % 1009
        assert base > 1, "no base"
        return powers[n & 63] + int(100 * math.exp(rate)) + collatz_steps(base)

    core = blueprint(mapper, ff.collect, range(100), base=27, rate=0.5)
    assert not core.loops and total(core, "dsps") == 0 and total(core, "luts") < 400
    for base in 27, 5:
        agrees(mapper, ff.collect, range(100), base=base, rate=0.5)
    with pytest.raises(AssertionError, match="no base"):
        ff.mapreduce(mapper, ff.collect, range(100), params={"base": 1, "rate": 0.5}, on="fpga")


def test_positions_past_32_bits():
    plan = plan_of(lambda n: (n, n >> 32, n >> 31), ff.collect, range(2**40))
    spans = [(2**32 - 5, 2**32 + 5), (2**39, 2**39 + 3)]
    assert run(ff.fpga().load(plan), spans) == run(Interpreter().load(plan), spans)


def test_an_input_too_large_for_the_chip_is_held_a_window_at_a_time():
    rows = RNG.integers(0, 2**31, (1500, 100), np.int32)[::-1]
    assert total(blueprint(lambda row: row.max(), ff.collect, rows), "ram_bits") < rows.nbytes
    agrees(lambda row: row.max(), ff.collect, rows)


def test_integers_are_as_narrow_as_their_ranges_and_their_readers_allow():
    wide, numbers = lambda a, b: (a ^ b) + (a | b), np.arange(4, dtype=np.uint64)
    whole = total(blueprint(wide, ff.sum, numbers, numbers), "luts")
    assert whole >= 3 * 64
    assert total(blueprint(lambda a, b: wide(a, b) & 31, ff.sum, numbers, numbers), "luts") < whole / 8
    assert total(blueprint(lambda a, b: wide(a >> 59, b >> 59), ff.sum, numbers, numbers), "luts") < whole / 8


def test_the_arms_of_a_branch_share_operators():
    def one(x, y, table):
        return table[0 if x > 0 else 1] / y

    def two(x, y, table):
        return table[int(y) & 1] / y if x > 0 else y / table[int(x) & 1]

    sizes = [
        total(blueprint(mapper, ff.collect, FLOATS, FLOATS, table=FLOATS), "luts") for mapper in (one, two)
    ]
    assert sizes[1] < 1.6 * sizes[0]
    agrees(two, ff.collect, FLOATS, FLOATS[::-1], table=FLOATS)


def test_a_rare_path_borrows_operators_and_slows_only_the_records_that_take_it():
    def mapper(x):
        return np.sin(x)

    angles = np.tile(FLOATS, 6)
    usual = cycles(mapper, ff.collect, angles)
    angles[[900, -1]] = 1e30, -3e9
    assert usual < 1.2 * len(angles) < cycles(mapper, ff.collect, angles)


def test_a_core_that_would_not_fit_reuses_its_operators(monkeypatch):
    from fanfold.devices.fpga import design
    from fanfold.devices.fpga.pipeline import Cost, compile_core

    def mapper(x, y):
        return (x * y + x) * (y * y - x) * (x * x - y) + (x + y) * (x - y) * y

    plan, budget = plan_of(mapper, ff.collect, FLOATS, FLOATS), Cost(luts=4000, dsps=8)
    assert total(compile_core(plan.kernel, plan.arguments), "dsps") > budget.dsps
    assert total(compile_core(plan.kernel, plan.arguments, budget), "dsps") <= budget.dsps
    monkeypatch.setattr(design, "compile_core", functools.partial(compile_core, budget=budget))
    assert cycles(mapper, ff.collect, FLOATS, FLOATS[::-1]) > 2 * len(FLOATS)


def test_costs_are_told_by_source_line():
    def mapper(x, y):
        larger = max(x, y)
        return larger / y

    costs = blueprint(mapper, ff.collect, FLOATS, FLOATS).costs()
    assert max(costs, key=costs.get).line == mapper.__code__.co_firstlineno + 2


def huge_table(n):
    table = np.zeros(2**17)
    table[n] = n
    return table[n // 2]


def gcd(a, b):
    while b:
        a, b = b, a % b
    return a


@pytest.mark.parametrize(
    ("mapper", "reducer", "what", "source"),
    [
        (lambda n: (n, n), ff.by_key(ff.sum), "hashed keys", ""),
        (lambda n: b"abcdef"[n & 3 :], ff.collect, "text", ""),
        (huge_table, ff.sum, "arrays this large", "np.zeros(2**17)"),
        (lambda n: n, ff.reducer(gcd, 0), "this loop in a reducer's function", "a % b"),
    ],
    ids=["keys", "text", "memory", "fold"],
)
def test_what_cannot_be_hardware_is_refused(mapper, reducer, what, source):
    with pytest.raises(
        ff.CompileError, match=rf"test_pipeline.py:\d+: cannot make hardware of {what}"
    ) as caught:
        ff.mapreduce(mapper, reducer, range(10), on="fpga")
    assert source in str(caught.value) and 'on="cpu"' in str(caught.value)


@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_agree_with_the_interpreter(seed):
    plan = Plan(*random_kernel(seed), RECORDS)
    reference, program = Interpreter().load(plan), ff.fpga(stalls=0.3).load(plan)
    assert_agree_around_failures(program, reference, RECORDS)


@pytest.mark.parametrize("seed", [1, 6, 9, 13, 15])  # whose hardware is small, and so quick to build
def test_random_mappers_agree_with_python(seed):
    program = random_program(seed)
    difference = find_difference(program, {"fpga": ff.fpga(stalls=0.3)})
    assert difference is None, report(program, difference)
