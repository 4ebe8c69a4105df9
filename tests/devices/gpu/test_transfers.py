"""What is sent to a GPU and when, on either driver. Few mappers serve all the tests, as builds are slow."""

import gc
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.gpu.runtime import streams
from fanfold.devices.selection import select

pytestmark = pytest.mark.suite("opencl", "cuda", "gpu")

MIB = 1 << 20
NUMBERS = np.random.default_rng(1).integers(-(2**40), 2**40, 1 << 17)  # 1 MiB


def same(x):
    return x


def times(x, y):
    return x % 1000 * y


def looked_up(i, *, table):
    return table[i * 7919 % len(table)]


def total(*inputs, on):
    return ff.mapreduce(same, ff.sum, *inputs, on=on)


@pytest.fixture
def context(on):
    gc.collect()
    context = select(on)[0].open()
    while context.memory.residents.evict():
        pass
    return context


@pytest.fixture
def sent(context, monkeypatch):
    """Gives the MiB uploaded since it was last called."""
    sizes, upload = [], context.driver.upload

    def counted(stream, target, offset, pinned):
        sizes.append(pinned.size)
        upload(stream, target, offset, pinned)

    def sent():
        size, sizes[:] = sum(sizes), []
        return round(size / MIB, 1)

    monkeypatch.setattr(context.driver, "upload", counted)
    return sent


@pytest.fixture
def small_device(context, monkeypatch):
    """It has 1 MiB."""
    monkeypatch.setenv("FANFOLD_GPU_MEMORY", "1M")
    allocate = context.memory.allocate

    def checked(size):
        before, buffer = context.memory.taken, allocate(size)
        assert context.memory.taken <= max(before, MIB)
        return buffer

    monkeypatch.setattr(context.memory, "allocate", checked)


def test_an_array_is_sent_once_a_call_and_is_never_stale(on, sent):
    for numbers in NUMBERS.copy(), NUMBERS[:100].copy():
        for _ in range(2):
            numbers += 1
            assert total(numbers, on=on) == numbers.sum()
            assert sent() == round(numbers.nbytes / MIB, 1)
    table = NUMBERS.copy()
    for _ in range(2):
        table += 1
        assert (
            ff.mapreduce(looked_up, ff.sum, range(len(table)), params={"table": table}, on=on) == table.sum()
        )
        assert sent() == 1


def test_a_constant_stays_until_it_is_dropped(on, sent, context):
    constant = ff.const(NUMBERS)
    for expected in 1, 0:
        assert total(constant, on=on) == NUMBERS.sum()
        assert sent() == expected
    assert (
        ff.mapreduce(looked_up, ff.sum, range(len(NUMBERS)), params={"table": constant}, on=on)
        == NUMBERS.sum()
    )
    assert sent() == 0
    del constant
    assert not context.memory.residents.evict()


def test_constant_lists_and_lookup_tables_stay_too(on, sent):
    keys, table = ff.const(list(range(30_000))), ff.const({key: key % 7 for key in range(30_000)})
    for is_first in True, False:
        value = ff.mapreduce(lambda key, *, table: table[key], ff.sum, keys, params={"table": table}, on=on)
        assert value == sum(key % 7 for key in range(30_000))
        assert (sent() > 0) == is_first


def test_constants_make_way_for_each_other(on, sent, small_device):
    constants = [ff.const(NUMBERS[start : start + 50_000]) for start in range(3)]
    for start, expected in (0, 0.4), (1, 0.4), (0, 0), (2, 0.4), (0, 0), (1, 0.4):
        assert total(constants[start], on=on) == NUMBERS[start : start + 50_000].sum()
        assert sent() == expected


def unaligned(numbers):
    moved = np.zeros(numbers.nbytes + 1, np.uint8)[1:].view(numbers.dtype)
    moved[:] = numbers
    return moved


LAYOUTS = {
    "packed": same,
    "reversed": lambda numbers: numbers[::-1],
    "strided": lambda numbers: numbers[::3],
    "unaligned": unaligned,
    "constant": ff.const,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_input_larger_than_the_device_streams_through(layout, on, sent, small_device):
    numbers = LAYOUTS[layout](np.tile(NUMBERS, 2))
    assert total(numbers, on=on) == getattr(numbers, "value", numbers).sum()
    assert sent() == 2


def test_a_job_may_outlive_the_main_thread(on, monkeypatch):
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    numbers = np.tile(NUMBERS >> 8, 40)  # several chunks, each copied by several threads
    assert total(numbers, on=on) == numbers.sum()


def test_fields_travel_together(on, sent, small_device):
    records = np.zeros(len(NUMBERS), [("x", "i8"), ("y", "i8")])
    records["x"], records["y"] = NUMBERS, 3
    assert ff.mapreduce(lambda record: record.x * record.y, ff.sum, records, on=on) == 3 * NUMBERS.sum()
    assert sent() == 2


def test_texts_stream_through_from_lists_and_files(on, small_device, tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.inputs.files.lines.PIECE_BYTES", 1 << 17)
    lines = [b"" if i % 5 == 0 else b"x" * (i % 300) + bytes([48 + i % 10]) for i in range(12_000)]
    (tmp_path / "lines.txt").write_bytes(b"\n".join(lines))

    def last(line):
        return line[-1] * len(line) if line else 0

    for source in lines, ff.lines(tmp_path / "lines.txt"):
        assert ff.mapreduce(last, ff.sum, source, on=on) == sum(map(last, lines))


def test_the_inner_input_of_a_product_is_not_sent_for_every_outer_record(on, sent):
    outer, inner = np.arange(6), NUMBERS[:40_000]
    # Stretches that end where `until` is asked each read a part of it.
    value = ff.mapreduce(times, ff.sum, ff.product(outer, inner), until=lambda _: False, on=on)
    assert value == outer.sum() * inner.sum()
    assert sent() <= 4 * inner.nbytes / MIB


@pytest.mark.parametrize("wrap", [same, lambda batch: ff.product(batch, range(1))], ids=["array", "product"])
def test_a_batch_may_reuse_its_buffer_and_params_are_sent_once(wrap, on, sent):
    def batches():
        buffer = np.empty(100, np.int64)
        for start in range(0, 500, 100):
            buffer[:] = range(start, start + 100)
            yield wrap(buffer)

    value = ff.mapreduce(lambda i, *_: NUMBERS[i], ff.sum, ff.batches(batches()), on=on)
    assert (value, sent()) == (NUMBERS[:500].sum(), 1)


def test_a_job_that_stops_early_sends_little(on, sent, small_device):
    assert ff.mapreduce(same, ff.first, np.tile(NUMBERS, 8), on=on) == NUMBERS[0]
    assert sent() < 1


def test_a_param_that_does_not_fit_is_refused_and_the_device_goes_on(on, small_device):
    advice = "too little memory.* 2.2 MiB more.*raise FANFOLD_GPU_MEMORY"
    with pytest.raises(ff.DeviceError, match=advice):
        ff.mapreduce(looked_up, ff.sum, np.arange(9), params={"table": np.tile(NUMBERS, 2)}, on=on)
    assert total(NUMBERS, on=on) == NUMBERS.sum()


def test_a_bad_memory_setting_is_named(on, monkeypatch):
    monkeypatch.setenv("FANFOLD_GPU_MEMORY", "plenty")
    with pytest.raises(ff.InputError, match="FANFOLD_GPU_MEMORY must be a size"):
        total(NUMBERS, on=on)


def test_threads_share_a_device(on):
    constant = ff.const(NUMBERS)
    inputs = [constant if i % 3 == 0 else NUMBERS + i for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda numbers: total(numbers, on=on), inputs))
    assert values == [getattr(numbers, "value", numbers).sum() for numbers in inputs]


def test_warm_calls_allocate_nothing(on, context, monkeypatch):
    for _ in range(2):
        total(NUMBERS[:5000], on=on)
    for method in "allocate", "pin", "create_stream", "build":
        monkeypatch.delattr(type(context.driver), method)
    for pool in context.memory._device, context.memory._pinned:
        monkeypatch.delattr(pool, "_create")
    assert total(NUMBERS[:5000], on=on) == NUMBERS[:5000].sum()


def test_a_stream_fills_copies_and_transfers_in_order(context, monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 2 * MIB)
    expected = np.tile(NUMBERS, 11).view(np.uint8)[:-3]
    stream, first, second = context.stream(), context.allocate(expected.size), context.allocate(expected.size)
    stream.write(first, expected)
    for value in np.uint8(7), np.int16(-2), np.float32(math.pi), np.int64(-1), np.float64(math.e):
        offset = 1000 * value.itemsize + 104 * (value.dtype.kind == "f")
        stream.fill(first, value, offset, 64)
        expected[offset : offset + 64].view(value.dtype)[:] = value
    stream.copy(second, first, expected.size - 5, to=2, start=5)
    other = context.stream()
    other.follow(stream.record())
    assert np.array_equal(other.read(second, np.uint8, expected.size - 5, 2), expected[5:])


def test_a_failed_build_gives_the_compilers_reason(context):
    with pytest.raises(ff.DeviceError, match=r'cannot build.*nonsense.*\nRun it with on="cpu"'):
        context.build("nonsense x;", ["x"])


def test_a_wrong_index_lists_the_devices(context):
    kind = context.capabilities.kind
    with pytest.raises(ff.DeviceError, match=rf'no device "{kind}:99". Use "{kind}:0" \('):
        total(NUMBERS, on=f"{kind}:99")
