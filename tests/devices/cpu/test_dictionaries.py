import ctypes
import gc
import signal
import weakref
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from cpu_sketches import SHAPES, Sketch, awkward, meaning, on_cpu
from guard_pages import before_guard_page

from fanfold.compiler import ir
from fanfold.compiler.builder import TRUE, constant
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import Type
from fanfold.compiler.verifier import InvalidKernel, verify
from fanfold.devices.cpu.accumulators import dictionary, hash_table, signatures
from fanfold.devices.cpu.accumulators.foresight import foresight_for
from fanfold.devices.cpu.targets import TARGETS
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Cancelled, RecordFailed, Span
from fanfold.partials.formats import Keyed, Owned, Runs
from fanfold.partials.spilling import size_of

ROOMY = 1 << 22


class Shelf:
    """Stands in for a Gatherer, and keeps each filling as it came."""

    limit_bytes = 1 << 40

    def __init__(self, *_):
        self.fillings = []

    def add(self, filling):
        self.fillings.append(filling)

    def take(self):
        fillings, self.fillings = self.fillings, []
        return Keyed(tuple(fillings))


@pytest.fixture(autouse=True)
def shelf(monkeypatch):
    cls = type("Shelf", (Shelf,), {})
    monkeypatch.setattr("fanfold.partials.keyed.Gatherer", cls)
    return cls


class Keying(Sketch):
    """Its first accumulator is a dictionary, which owns the rest."""

    def intern(self, capacity, *values, texts=()):
        if not self.accumulators:
            self.accumulators.append(ir.Dictionary("keys", tuple(v.type for v in values), texts, capacity))
        number = ir.Value(Type.I32)
        self.append(ir.Intern(number, self.accumulators[0], values))
        return number

    def count(self, capacity, *values, texts=()):
        self.emit(ir.Sum("count", capacity, Type.BOOL), TRUE, key=self.intern(capacity, *values, texts=texts))

    def text(self, texts):
        sizes = np.array([len(text) for text in texts])
        data = self.array(before_guard_page(b"".join(texts)), 1)
        return self.load(ir.AddressOf(data), self.element(sizes.cumsum() - sizes)), self.element(sizes)

    def plan(self, positions=None):
        plan = super().plan(positions)
        is_keyed = isinstance(self.accumulators[0], ir.Dictionary)
        owners = tuple((place, 0) for place in range(1, len(self.accumulators))) if is_keyed else ()
        return replace(plan, kernel=replace(plan.kernel, owners=owners))


def programs(sketch):
    plan = sketch.plan()
    return [Interpreter().load(plan), Interpreter(True).load(plan), *(on_cpu(plan, each) for each in SHAPES)]


def drained(loaded, count):
    """The accumulator is used twice, to show that draining leaves it empty."""
    accumulator = loaded.open(ctypes.c_int32())
    accumulator.feed(Span(0, min(count, 50)))
    accumulator.drain()
    for span in Span(count // 3, count), Span(0, count // 3):
        accumulator.feed(span)
    first, *others = accumulator.drain()
    assert others == [Owned()] * len(others)
    return first


def rows_of(columns, texts=()):
    lists = [column.tolist() for column in columns]
    for place in reversed(texts):
        data, sizes = columns[place].tobytes(), lists.pop(place + 1)
        assert sum(sizes) == len(data)
        lists[place] = [data[end - size : end] for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    return list(zip(*lists, strict=True))


def counts_in(keyed, texts=()):
    counts = Counter()
    for filling in keyed.fillings:
        keys = rows_of(filling.keys, texts)
        assert len(set(keys)) == filling.count
        counts.update({key: count for key, (count, _) in zip(keys, meaning(filling.parts[0]), strict=True)})
    return counts


def similar_texts(count, seed=0):
    """Of every size, and differing in one byte or only in their size."""
    texts = [bytes(size) for size in range(70)]
    for size in 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 49, 65:
        texts += [bytes(at) + b"\xff" + bytes(size - 1 - at) for at in range(size)]
    return [texts[place] for place in np.random.default_rng(seed).integers(0, len(texts), count)]


@pytest.mark.parametrize("capacity", [1, 70, ROOMY])
@pytest.mark.parametrize(
    "types", [(Type.I64,), (Type.BOOL, Type.U8), (Type.I16, Type.U64, Type.I32)], ids=len
)
def test_integer_keys(types, capacity):
    chosen = np.random.default_rng(1).integers(0, 400, 1000)
    columns = [awkward(type, 400, seed)[chosen] for seed, type in enumerate(types)]
    for column in columns:
        column[::50] = 0
    k = Keying()
    k.count(capacity, *map(k.element, columns))
    for loaded in programs(k):
        keyed = drained(loaded, 1000)
        assert counts_in(keyed) == Counter(rows_of(columns))
        assert all(filling.count <= capacity for filling in keyed.fillings)
        assert capacity < ROOMY or len(keyed.fillings) == 1


@pytest.mark.parametrize(("words", "is_foreseen"), [(1, True), (1, False), (2, True), (9, False)])
def test_integer_keys_in_a_large_table(words, is_foreseen):
    """The keys end at a guard page, so looking ahead must stop in time."""
    rng, distinct = np.random.default_rng(4), dictionary._CACHED_INTEGERS + 2000
    pool = rng.integers(-(2**63), 2**63, (distinct, words))
    pool[:50], pool[50:100, 0] = np.arange(50)[:, None], 7  # zeros, and words that are also entries' numbers
    rows = pool[np.concatenate([np.arange(distinct), rng.integers(0, distinct, 5000), np.arange(101)])]
    k = Keying()
    if not is_foreseen:
        k.require(k("ne", k("mul", k.position, k.position), 2))
    k.count(ROOMY, *(k.element(before_guard_page(column.tobytes()).view(np.int64)) for column in rows.T))
    assert (foresight_for(k.plan().kernel, k.accumulators[0]) is not None) == is_foreseen
    keys, counts = np.unique(rows, axis=0, return_counts=True)
    for target in SHAPES if words < 9 else SHAPES[:1]:
        accumulator = on_cpu(k.plan(), target).open(ctypes.c_int32())
        accumulator.feed(Span(0, len(rows)))
        (filling,) = accumulator.drain()[0].fillings
        order = np.lexsort(filling.keys[::-1])
        assert np.array_equal(np.transpose(filling.keys)[order], keys)
        assert np.array_equal(filling.parts[0].digits[0, order], counts)


@pytest.mark.parametrize("capacity", [1, 70, ROOMY])
def test_text_keys(capacity):
    firsts, seconds, flags = similar_texts(900), similar_texts(3, 1) * 300, np.arange(900) % 2
    k = Keying()
    k.count(capacity, *k.text(firsts), k.element(flags), *k.text(seconds), texts=(0, 3))
    for loaded in programs(k):
        assert counts_in(drained(loaded, 900), (0, 3)) == Counter(zip(firsts, flags, seconds, strict=True))
    assert "find" in on_cpu(k.plan(), TARGETS["neon"]).explain()


def test_long_texts_with_the_same_hash_are_told_apart():
    zeroing = signatures.GOLDEN_RATIO.to_bytes(8, "little")  # the first step multiplies by zero
    texts = [bytes(16) + zeroing + bytes([number % 200]) * 8 for number in range(600)]
    k = Keying()
    k.count(ROOMY, *k.text(texts), texts=(0,))
    assert counts_in(drained(on_cpu(k.plan()), 600), (0,)) == Counter(zip(texts, strict=True))


@pytest.mark.parametrize("stride", [1, 1 << 20, 1 << 44, 832040, pow(signatures.GOLDEN_RATIO, -1, 1 << 64)])
def test_strided_keys_collide_little_as_the_table_grows(stride):
    keys = np.tile(np.arange(100_000, dtype=np.uint64) * np.uint64(stride), 2)
    k = Keying()
    k.count(ROOMY, k.element(keys))
    accumulator = on_cpu(k.plan()).open(ctypes.c_int32())
    accumulator.feed(Span(0, keys.size))
    tally = accumulator._tallies[0]
    shift, multiplier = tally._state.view(np.uint64)[[hash_table.SHIFT, hash_table.MULTIPLIER]]
    entries = tally._memory[0].view(np.uint64).reshape(-1, 2)[: 1 << 64 - int(shift)]
    (used,) = entries[:, 1].nonzero()
    assert (used ^ (entries[used, 0] * multiplier >> shift).astype(int)).mean() < 3
    (filling,) = accumulator.drain()[0].fillings
    assert np.array_equal(filling.keys[0], keys[:100_000])
    assert (filling.parts[0].digits == 2).all()


@pytest.mark.parametrize(("capacity", "limit"), [(4, 1 << 40), (ROOMY, 1), (ROOMY, 9000), (ROOMY, 1 << 40)])
def test_every_kind_of_owned_accumulator(shelf, capacity, limit):
    shelf.limit_bytes, count, rng = limit, 600, np.random.default_rng(2)
    keys, texts = rng.integers(0, 90, count), similar_texts(count)
    integers, floats = awkward(Type.I64, count), rng.normal(size=count) * 2.0 ** rng.integers(-60, 60, count)
    k = Keying()
    key, integer, real, text = k.element(keys), k.element(integers), k.element(floats), k.text(texts)
    xor = k.fold([Type.I64], lambda left, right: [k("xor", left[0], right[0])], capacity)

    def step():
        number = k.intern(capacity, key)
        cell = k("add", k("mul", number, 2), k.convert(k("and", k.position, 1), Type.I32))
        k.emit(ir.Sum("floats", capacity * 2, Type.F64), real, key=cell)
        k.emit(ir.Sum("integers", capacity, Type.I64), integer, key=number)
        k.emit(ir.Least("least", capacity, (Type.I64,), 3), integer, key=number)
        k.emit(xor, integer, key=number)
        k.emit(ir.Append("rows", (Type.I32, Type.I64, Type.I64), texts=(1,)), number, *text)

    k.branch(k("ne", k("mod", k.position, 7), 3), step)
    kept = [position for position in range(count) if position % 7 != 3]
    expected = _summary((keys[at], at % 2, Fraction(floats[at]), int(integers[at]), texts[at]) for at in kept)
    for loaded in programs(k):
        found = defaultdict(_nothing)
        for filling in drained(loaded, count).fillings:
            reals, sums, least, cells = map(meaning, filling.parts[:4])
            totals = [found[key] for key in filling.keys[0].tolist()]
            for number, total in enumerate(totals):
                total["floats"] = [total["floats"][cell] + reals[2 * number + cell][0] for cell in range(2)]
                total["integers"] += sums[number][0]
                total["least"] = sorted(total["least"] + [row[0] for row in least[number]])[:3]
                total["xor"] ^= cells.get(number, [0])[0]  # a gang interrupted by a filling starts again
            for _, columns in filling.parts[4].runs:
                for number, text in rows_of(columns, (1,)):
                    totals[number]["texts"][text] += 1
        assert found == expected


def _nothing():
    return {"floats": [0, 0], "integers": 0, "least": [], "xor": 0, "texts": Counter()}


def _summary(rows):
    totals = defaultdict(_nothing)
    for key, cell, real, integer, text in rows:
        total = totals[key]
        total["floats"][cell] += real
        total["integers"] += integer
        total["least"] = sorted([*total["least"], integer])[:3]
        total["xor"] ^= integer
        total["texts"][text] += 1
    return totals


def one_long_record(steps, distinct):
    k = Keying()

    def step(index):
        number = k.intern(ROOMY, k("mod", index, distinct))
        k.emit(ir.Append("rows", (Type.I32, Type.I64)), number, index)
        return [TRUE]

    k.loop(constant(Type.I64, steps), [], step)
    return k


@pytest.mark.parametrize("distinct", [3, 100_000])
def test_the_limit_holds_within_one_record(shelf, distinct):
    shelf.limit_bytes = 1 << 16
    accumulator = on_cpu(one_long_record(100_000, distinct).plan()).open(ctypes.c_int32())
    accumulator.feed(Span(0, 1))
    fillings = accumulator.drain()[0].fillings
    assert max(map(size_of, fillings)) <= 1.1 * shelf.limit_bytes
    assert len(fillings) < 300
    indexes = []
    for filling in fillings:
        for _, (numbers, values) in filling.parts[0].runs:
            assert np.array_equal(filling.keys[0][numbers], values % distinct)
            indexes += values.tolist()
    assert indexes == list(range(100_000))


@pytest.mark.parametrize("error", [OSError("no space left"), KeyboardInterrupt()], ids=type)
def test_an_error_in_setting_aside_reaches_the_caller(shelf, error):
    def add(self, filling):
        raise error

    shelf.limit_bytes, shelf.add = 1 << 12, add
    accumulator = on_cpu(one_long_record(10_000, 10_000).plan()).open(ctypes.c_int32())
    with pytest.raises(type(error)):
        accumulator.feed(Span(0, 1))


def test_a_signal_that_arrives_in_native_code_is_not_lost(shelf):
    def interrupt(*_):
        raise KeyboardInterrupt

    shelf.limit_bytes, shelf.add = 1 << 26, lambda *_: None
    accumulator = on_cpu(one_long_record(1 << 31, 3).plan()).open(ctypes.c_int32())
    handler = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            accumulator.feed(Span(0, 1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def test_a_failed_or_cancelled_feed_frees_its_tables_without_the_collector(shelf):
    k = Keying()
    k.count(64, k.position)
    k.require(k("lt", k("mul", k.position, k.position), 1_000_000))
    cancel = ctypes.c_int32()
    accumulator = on_cpu(k.plan()).open(cancel)
    with pytest.raises(RecordFailed) as failed:
        accumulator.feed(Span(0, 5000))
    assert failed.value.position == 1000
    del failed
    accumulator = on_cpu(k.plan()).open(cancel)
    shelf.add = lambda *_: setattr(cancel, "value", 1)
    gc.disable()
    try:
        with pytest.raises(Cancelled):
            accumulator.feed(Span(0, 900))
        table = weakref.ref(accumulator._tallies[0]._memory[0])
        del accumulator
        assert table() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("twice", [False, True])
def test_appended_texts_are_copied_in_order(twice):
    texts = [*similar_texts(500), bytes(range(256)) * 400]
    k = Keying()
    text, rows = k.text(texts), ir.Append("rows", (Type.I64, Type.I64, Type.I64), texts=(1,))
    k.branch(k("lt", 0, k("mod", k.position, 3)), lambda: k.emit(rows, k.position, *text))
    if twice:
        k.emit(rows, k("neg", k.position), *text)
    signs = [[1] * (at % 3 > 0) + [-1] * twice for at in range(len(texts))]
    expected = [(sign * at, text) for at, text in enumerate(texts) for sign in signs[at]]
    for loaded in programs(k):
        part = drained(loaded, len(texts))
        assert isinstance(part, Runs)
        runs = sorted(part.runs, key=lambda run: run[0])
        assert [row for _, columns in runs for row in rows_of(columns, (1,))] == expected


def test_a_key_counts_though_its_number_is_unused():
    k = Keying()
    k.loop(constant(Type.I64, 0), [], lambda _: [k("eq", k.intern(ROOMY, constant(Type.I64, 5)), 0)])
    k.intern(ROOMY, k.argument(Type.I64, 7))
    for loaded in programs(k):
        (filling,) = drained(loaded, 100).fillings
        assert (filling.keys[0].tolist(), filling.parts) == ([7], ())


def test_ownership_is_printed_and_verified():
    k = Keying()
    k.count(8, k.position)
    kernel = k.plan().kernel
    assert "$keys = dictionary of 8 of (i64)\n" in format_kernel(kernel)
    assert "$keys owns $count\n" in format_kernel(kernel)
    with pytest.raises(InvalidKernel, match="only a Dictionary owns"):
        verify(replace(kernel, owners=((0, 1),)))


@pytest.mark.parametrize("keys", [3, 5000])
def test_keyed_float_totals_never_overflow(keys):
    # The first values set the scale, and the rest are as large as it can hold.
    data = np.where(np.arange(100_000) < 400, 1.0, 95.99 * (np.arange(100_000) % 3 - 1))
    k = Sketch()
    k.emit(ir.Sum("total", keys, Type.F64), k.element(data), key=k("mod", k.position, 3))
    expected = [
        (sum(Fraction(x) * n for x, n in Counter(data[key::3].tolist()).items()), 0) for key in range(3)
    ]
    for target in SHAPES:
        accumulator = on_cpu(k.plan(), target).open(ctypes.c_int32())
        accumulator.feed(Span(0, data.size))
        assert meaning(accumulator.drain()[0])[:3] == expected


@pytest.mark.parametrize(("sums", "keys"), [(2, 7), (3, 7), (3, 5000), (5, 7)])
def test_float_sums_that_share_a_key_stay_apart(sums, keys):
    count, rng = 12_000, np.random.default_rng(3)
    chosen = rng.choice(7, count, p=[0.94] + [0.01] * 6)
    columns = [
        rng.normal(size=count),
        np.where(np.arange(count) < 400, 1.0, 95.99),  # crowds its totals
        np.geomspace(1e-200, 1e200, count),  # moves its scales
        np.where(rng.random(count) < 0.01, 1e-30, rng.random(count)),
        np.zeros(count),
    ][:sums]
    k = Sketch()
    key, values = k.element(chosen), [k.element(column) for column in columns]
    totals = [ir.Sum("total", keys, Type.F64) for _ in columns]

    def step():
        for total, value in zip(totals, values, strict=True):
            k.emit(total, value, key=key)

    k.branch(k("ne", key, 1), step)
    expected = [
        [(sum(map(Fraction, column[chosen == key].tolist())) * (key != 1), 0) for key in range(7)]
        for column in columns
    ]
    for target in SHAPES:
        accumulator = on_cpu(k.plan(), target).open(ctypes.c_int32())
        assert not any(part.digits.any() for part in accumulator.drain())
        for _ in range(2):
            accumulator.feed(Span(0, 333))
            accumulator.feed(Span(333, count))
            parts = [replace(p, digits=p.digits[:, :7], specials=p.specials[:7]) for p in accumulator.drain()]
            assert list(map(meaning, parts)) == expected
