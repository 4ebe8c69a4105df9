"""What a kernel bolt sends to a GPU and back, counted at the driver."""

import collections
import queue
import threading

import numpy as np
import pytest
from live import PATIENCE, until

from fanfold import stream
from fanfold.devices.selection import select
from fanfold.stream.bolts.kernels.mapped import Mapped

pytestmark = pytest.mark.suite("opencl", "cuda", "gpu")

BATCH = 100
TABLE = np.arange(1 << 17) * 3  # 1 MiB
SOURCE = """
DEVICE int look_up(long index, GLOBAL const char *word, long word_length, GLOBAL const double *numbers,
                   GLOBAL const long *table, GLOBAL long *found, GLOBAL double *first) {
    for (int n = 0; n < index % 3; n++) found[n] = table[index] + word_length, first[n] = numbers[0];
    return index % 3;
}"""


def look_up(value, *, table):
    index, word, numbers = value
    for _ in range(index % 3):
        yield table[index] + len(word), numbers[0], word


def own_function(on):
    kind = select(on)[0].kind
    source = SOURCE.replace("DEVICE", "__device__" * (kind == "cuda"))
    return stream.native(
        source.replace("GLOBAL", "__global" * (kind != "cuda")), "look_up", language=kind, emits=2
    )


@pytest.fixture
def calls(on, monkeypatch):
    """Of the driver's methods, and the bytes uploaded."""
    driver, calls = select(on)[0].open().driver, collections.Counter()

    def counted(name, method):
        def call(*arguments):
            calls[name] += 1
            calls["bytes"] += arguments[-1].size if name == "upload" else 0
            return method(*arguments)

        return call

    for name in "upload", "download", "allocate", "pin", "launch":
        monkeypatch.setattr(driver, name, counted(name, getattr(driver, name)))
    return calls


@pytest.mark.parametrize("function", [lambda on: look_up, own_function], ids=["mapper", "native"])
def test_a_batch_is_one_transfer_each_way_and_params_stay(function, on, calls):
    tuples = [(n, "ab" * (n % 5), np.arange(1.0 + n % 4) + n) for n in range(BATCH)]
    topology, waiting, updates, out = stream.Topology("test"), queue.Queue(), queue.Queue(), []
    kernel = stream.kernel(function(on), params={"table": TABLE}, on=on, batch=BATCH, deadline=PATIENCE)
    inputs = (
        topology.spout("in", iter(waiting.get, None)),
        topology.spout("new", iter(updates.get, None)).params(),
    )
    topology.sink("out", out.append, topology.bolt("work", kernel, *inputs))

    def run_batches(count, table):
        calls.clear()
        out.clear()
        for _ in range(count):
            wanted = running.metrics()["in"].acked + BATCH
            list(map(waiting.put, tuples))
            until(lambda wanted=wanted: running.metrics()["in"].acked == wanted)
        expected = [each[:2] for value in tuples for each in look_up(value, table=table)]
        assert [each[:2] for each in out] == expected * count
        return calls.pop("bytes"), dict(calls)

    with topology.start() as running:
        run_batches(3, TABLE)
        sent, counts = run_batches(5, TABLE)
        assert counts == {"upload": 5, "launch": 5, "download": 5} and sent < TABLE.nbytes / 10
        updates.put({"table": -TABLE})
        until(lambda: running.metrics()["new"].acked)
        run_batches(2, -TABLE)
        assert run_batches(5, -TABLE) == (sent, counts)
        waiting.put(None)
        updates.put(None)


def test_the_next_batch_is_packed_while_one_is_on_the_device(on, monkeypatch):
    driver, packed, overlaps = select(on)[0].open().driver, threading.Semaphore(0), []
    pack, launch = Mapped.pack, driver.launch

    def launch_slowly(*arguments):
        if not overlaps:
            overlaps.append(packed.acquire(timeout=PATIENCE) and packed.acquire(timeout=PATIENCE))
        launch(*arguments)

    monkeypatch.setattr(Mapped, "pack", lambda *arguments: (pack(*arguments), packed.release())[0])
    monkeypatch.setattr(driver, "launch", launch_slowly)
    topology, out = stream.Topology("test"), []
    kernel = stream.kernel(look_up, params={"table": TABLE}, on=on, batch=BATCH, deadline=PATIENCE)
    tuples = [(1, "a", np.ones(1 + n % 2)) for n in range(2 * BATCH)]
    topology.sink("out", out.append, topology.bolt("work", kernel, topology.spout("in", tuples)))
    topology.start().wait(3 * PATIENCE)
    assert overlaps == [True] and len(out) == 2 * BATCH
