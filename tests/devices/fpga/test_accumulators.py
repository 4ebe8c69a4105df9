"""The accumulators' Verilog in Verilator, given a row in every cycle, against exact arithmetic in Python."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from fpga_operands import edges, random_values
from fpga_rig import WORDS, Rig

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE
from fanfold.compiler.types import Type
from fanfold.partials import exact, tree

pytestmark = [pytest.mark.suite("fpga"), pytest.mark.xdist_group("accumulators")]

ROWS, SLACK, LATENCY = 3000, 8, 5
VALID, PRESENT, DRAIN, READY, RESET = (np.uint64(1 << bit) for bit in (0, 1, 2, 3, 63))
SENDS, BUSY, ROOM, FOUND = (np.uint64(1 << bit) for bit in range(32, 36))
POISON = 0xDEAD


def fold(keys):
    left, right = (ir.Value(Type.U32),), (ir.Value(Type.U32),)
    return ir.Fold("fold", keys, left, right, ir.Block((ir.Check(TRUE, ir.Failure(ValueError, ())),), left))


def function(accumulator, left, right):
    """In the tree, it is neither commutative nor associative."""
    return left + right if accumulator.keys else left * 3 + (right ^ 5)


def combine(accumulator, left, right):
    if (right[0] == POISON).any():
        raise ValueError("poisoned")
    return (function(accumulator, left[0], right[0]),)


# One key is a register, a few are in look-up tables, and more are in block RAM.
SUMS = {
    f"{type}-{keys}": ir.Sum("sum", keys, type)
    for type, keys in [
        *((Type.BOOL, None), (Type.BOOL, 100), (Type.I64, None), (Type.I8, 5), (Type.U64, 70)),
        *((Type.F32, None), (Type.F32, 3), (Type.F32, 20), (Type.F64, None), (Type.F64, 3)),
    ]
}
LEASTS = {
    f"keep{keep}-{keys}": ir.Least("least", keys, (Type.I32, Type.I64), keep)
    for keep, keys in [(1, None), (1, 60), (5, None), (3, 7), (2, 60)]
}
FOLDS = {f"fold-{keys}": fold(keys) for keys in (None, 1, 5, 60)}
ACCUMULATORS = SUMS | LEASTS | FOLDS


@functools.cache
def design_of(name):
    from fanfold.devices.fpga.accumulators import accumulator_for

    return accumulator_for(ACCUMULATORS[name], slack=SLACK, latency=LATENCY)


def combiner(accumulator, tag_width):
    from amaranth.hdl import Cat, Module, Signal
    from amaranth.lib.wiring import Component, In, Out

    class Combiner(Component):
        def elaborate(self, platform):
            m, (left,), (right,) = Module(), self.left, self.right
            stage = Cat(self.valid, right == POISON, self.tag, function(accumulator, left, right)[:32])
            for _ in range(LATENCY):
                m.d.sync += (held := Signal(len(stage))).eq(stage)
                stage = held
            m.d.comb += Cat(self.done, self.failed, self.done_tag, self.values[0]).eq(stage)
            return m

    inputs = {"valid": In(1), "tag": In(tag_width), "left": In(32).array(1), "right": In(32).array(1)}
    return Combiner(
        {**inputs, "done": Out(1), "failed": Out(1), "done_tag": Out(tag_width), "values": Out(32).array(1)}
    )


def attach(name, m, given):
    from amaranth.hdl import Cat

    m.submodules.unit = unit = design_of(name).build(functools.partial(combiner, ACCUMULATORS[name]))
    row, words = unit.row, unit.words
    m.d.comb += [value.eq(given.word_select(place, 64)) for place, value in enumerate(row.values)]
    m.d.comb += row.key.eq(given[128:160]), row.position.eq(given[160:192])
    m.d.comb += Cat(row.valid, row.present, unit.drain, words.ready).eq(given[192:])
    return Cat(words.payload, words.valid & words.ready, unit.busy, unit.room, unit.found)


@pytest.fixture(scope="module")
def rig():
    return Rig({name: functools.partial(attach, name) for name in ACCUMULATORS})


class Bench:
    """Plays the core and the host. The host takes words in only some cycles."""

    def __init__(self, rig, name, eagerness=0.7):
        self.rig, self.name, self.eagerness = rig, name, eagerness
        self.rng, self.words, self.waits = np.random.default_rng(1), [], 0
        self.reset()

    def reset(self):
        self.idle(2, RESET)
        self.settle()
        self.words = []

    def run(self, given):
        given[:, 3] |= READY * (self.rng.random(len(given)) < self.eagerness)
        shown = self.rig.run(self.name, given)[:, 0]
        self.words += shown[shown & SENDS != 0].astype(np.uint32).tolist()
        self.status = shown[-1]

    def idle(self, cycles, flags=0):
        given = self.rng.integers(0, 2**32, (cycles, WORDS), np.uint64)
        given[:, 3] = flags
        self.run(given)

    def settle(self):
        for _ in range(1000):
            self.idle(100)
            if not self.status & BUSY:
                return
        raise AssertionError("still busy")

    def feed(self, columns, keys=0, positions=0, present=True, valid=True):
        given = np.zeros((len(columns[0]), WORDS), np.uint64)
        for place, column in enumerate(columns):
            given[:, place] = column.view(f"u{column.itemsize}")
        given[:, 2] = np.array(keys, np.uint64) | np.array(positions, np.uint64) << np.uint64(32)
        given[:, 3] = VALID * valid | PRESENT * present
        for start in range(0, len(given), SLACK - 1):
            while not self.status & ROOM:
                self.waits += 1
                self.idle(1)
            self.run(given[start : start + SLACK - 1])

    def drain(self, start=0):
        self.idle(1, DRAIN)
        self.settle()
        words, self.words = np.array(self.words, np.uint32), []
        self.records = len(words) // design_of(self.name).record_words
        return design_of(self.name).decode(words, start, combine)


def keys_for(rng, accumulator):
    """Often the key of one, two or three rows before, which is still on its way to the RAM."""
    keys = rng.integers(0, max((accumulator.keys or 1) - 1, 1), ROWS)
    for place, back in enumerate(rng.integers(0, 5, ROWS)):
        keys[place] = keys[place - back]
    return keys


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_is_exact_and_is_empty_after_a_drain(rig, name):
    accumulator, bench, rng = SUMS[name], Bench(rig, name), np.random.default_rng(2)
    type = accumulator.type
    for _ in range(2):
        keys, valid = keys_for(rng, accumulator), rng.random(ROWS) < 0.9
        values = rng.random(ROWS) < 0.7 if type is Type.BOOL else random_values(rng, ROWS, type)
        if type is not Type.BOOL:
            finite = edges(type)[np.isfinite(edges(type))]
            values[: len(finite)] = finite
        bench.feed([values], keys, valid=valid)
        part = bench.drain()
        for key in range(accumulator.keys or 1):
            units, exponent, specials = exact.read(part, key)
            wanted = sum(map(Fraction, values[valid & (keys == key)].tolist()))
            assert (units * Fraction(2) ** exponent, specials) == (wanted, 0)


@pytest.mark.parametrize("name", ["f32-None", "f32-20", "f64-3"])
def test_a_sum_notes_infinities_and_nan_for_their_own_key(rig, name):
    accumulator, bench = SUMS[name], Bench(rig, name)
    key = 1 if accumulator.keys else 0
    flags = {math.nan: ir.SAW_NAN, math.inf: ir.SAW_POSITIVE_INFINITY, -math.inf: ir.SAW_NEGATIVE_INFINITY}
    for special, flag in flags.items():
        bench.feed([np.array([1, special, 2], accumulator.type.dtype)], key)
        assert bench.drain().specials.tolist() == [flag * (k == key) for k in range(accumulator.keys or 1)]


@pytest.mark.parametrize("name", LEASTS)
def test_the_least_rows_are_kept_with_their_duplicates(rig, name):
    accumulator, bench, rng = LEASTS[name], Bench(rig, name), np.random.default_rng(3)
    for count in ROWS, 4, 150:
        keys = keys_for(rng, accumulator)[:count]
        columns = [rng.choice(edges(type), count) for type in accumulator.types]
        assert not bench.status & FOUND
        bench.feed(columns, keys)
        bench.idle(2)
        assert accumulator.keys or bench.status & FOUND
        part = bench.drain()
        for key in range(accumulator.keys or 1):
            wanted = sorted(np.stack(columns, axis=1)[keys == key].tolist())[: accumulator.keep]
            assert sorted(part.rows[key, : part.filled[key]].tolist()) == wanted


@pytest.mark.parametrize("name", ["fold-1", "fold-5", "fold-60"])
def test_a_keyed_fold_keeps_up(rig, name):
    accumulator, bench, rng = FOLDS[name], Bench(rig, name), np.random.default_rng(4)
    for _ in range(2):
        keys, values = keys_for(rng, accumulator), rng.integers(2**16, 2**32, ROWS, np.uint32)
        bench.feed([values], keys)
        part = bench.drain()
        assert part.present.tolist() == [key in keys for key in range(accumulator.keys)]
        assert part.columns[0].tolist() == [
            values[keys == key].sum(dtype=np.uint32) for key in range(accumulator.keys)
        ]
        assert bench.waits == 0
        assert bench.records <= 2 * accumulator.keys


def leaves_coalesced(positions, values, present):
    leaves = [
        ((0, at), (value,) if here else None)
        for at, value, here in zip(positions, values, present, strict=True)
    ]
    pairs = functools.partial(map, lambda left, right: (function(FOLDS["fold-None"], *left, *right) % 2**32,))
    return tree.coalesce(leaves, lambda lefts, rights: list(pairs(lefts, rights)))


@pytest.mark.parametrize(("start", "density"), [(0, 1), (12345, 0.5), (2**40 - ROWS, 0.02)])
def test_a_run_is_folded_in_the_fixed_tree_at_a_row_a_cycle(rig, start, density):
    bench, rng = Bench(rig, "fold-None"), np.random.default_rng(5)
    positions, present = start + np.arange(ROWS), rng.random(ROWS) < density
    values = rng.integers(2**16, 2**32, ROWS, np.uint32)
    bench.feed([values], 0, positions % 2**32, present)
    nodes = bench.drain(start).nodes
    assert nodes == leaves_coalesced(positions.tolist(), values.tolist(), present)
    assert (bench.waits, bench.records) == (0, len(nodes))


def test_rows_in_any_order_reach_the_same_tree_though_the_host_is_slow(rig):
    bench, rng = Bench(rig, "fold-None", eagerness=0.2), np.random.default_rng(6)
    positions = np.concatenate(rng.permutation(np.arange(600).reshape(-1, 3)))
    values, present = rng.integers(2**16, 2**32, 600, np.uint32), rng.random(600) < 0.8
    bench.feed([values], 0, positions, present)
    assert bench.drain().nodes == leaves_coalesced(positions.tolist(), values.tolist(), present)
    assert bench.waits > 0


@pytest.mark.parametrize("name", ["fold-None", "fold-1"])
def test_a_pair_that_fails_is_raised_by_the_host(rig, name):
    bench, values = Bench(rig, name), np.array([1, 2, 3, POISON, 5, 6], np.uint32)
    bench.feed([values], 0, np.arange(6))
    with pytest.raises(ValueError, match="poisoned"):
        bench.drain()
    if name == "fold-None":
        bench.feed([values], 0, np.arange(6), present=values != POISON)
        assert bench.drain().nodes == leaves_coalesced(range(6), values.tolist(), values != POISON)


@pytest.mark.parametrize("name", ["bool-100", "f32-None", "keep3-7", "fold-None", "fold-60"])
def test_a_reset_discards_what_is_held_and_what_is_on_its_way(rig, name):
    bench = Bench(rig, name)
    bench.feed([np.full(50, 0x3F800001, np.uint32)] * 2, 0, np.arange(50) * 3)
    bench.reset()
    bench.drain()
    assert bench.records == 0
