"""The frames, the payloads and a task's process, with the test in the place of the Java adapter."""

import contextlib
import hmac
import io
import os
import pickle
import subprocess
import sys
import threading

import pytest
from commands import PATIENCE

import fanfold as ff
from fanfold.stream.messages import Batch, DeadLetter, Delivery
from fanfold.stream.metrics import Meter, Metrics
from fanfold.stream.routing import Router
from fanfold.stream.storm import frames, specs
from fanfold.stream.storm.frames import Frame, FrameWriter, Part
from fanfold.stream.storm.payloads import Packer, Seal, Unsigned
from fanfold.stream.storm.statuses import Status, Statuses
from fanfold.stream.topology import graph_of

KEY = b"k" * 32
FRAME = Frame(frames.EMIT, 258, [Part(b"ab", 1, 2), Part(b"")])
ENCODED = bytes.fromhex("45 0000000000000102 00000002  00000001 00000002 00000002 6162" + "00000000" * 3)
TOPOLOGY = """
from fanfold import stream
topology = stream.Topology("test")
topology.sink("out", print, topology.bolt("double", lambda n: 2 * n, topology.spout("in", [])), parallelism=2)
"""


def test_a_frame_has_the_bytes_that_the_adapter_expects():
    FrameWriter(file := io.BytesIO()).write(FRAME)
    assert file.getvalue() == ENCODED and frames.read_frame(io.BytesIO(ENCODED)) == FRAME


def test_a_frame_that_is_cut_anywhere_is_the_end():
    for size in range(len(ENCODED)):
        with pytest.raises(EOFError):
            frames.read_frame(io.BytesIO(ENCODED[:size]))


def test_too_large_a_part_is_refused_before_any_of_its_frame_is_written(monkeypatch):
    monkeypatch.setattr(frames, "MAX_PAYLOAD_BYTES", 1)
    with pytest.raises(ff.InputError, match="over Storm's limit"):
        FrameWriter(file := io.BytesIO()).write(FRAME)
    assert not file.getvalue()
    with pytest.raises(ff.InputError, match="over Storm's limit"):
        frames.read_frame(io.BytesIO(ENCODED))


class Makes:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def signed(data, key=KEY):
    return hmac.digest(key, data, "sha256") + data


def test_only_what_was_signed_with_the_key_is_unpickled(tmp_path):
    data = pickle.dumps(Makes(tmp_path / "made"))
    for payload in b"", data, bytes(32) + data, signed(data, b"another key"), signed(data) + b".":
        with pytest.raises(Unsigned):
            Seal(KEY).unsealed(payload)
    assert not (tmp_path / "made").exists()
    Seal(KEY).unsealed(signed(data))
    assert (tmp_path / "made").exists()


class OneWayError(Exception):
    """It can be pickled, but not unpickled."""

    def __init__(self, first, second):
        super().__init__(first)


def topology():
    exec(TOPOLOGY, names := {})
    return names["topology"]


def packed(deliveries):
    """Each part's component, task and batch."""
    built = graph_of(topology())
    router = Router(built, built.context(built.components["double"], 0, None), Meter())
    parts = Packer(built, router, Seal(KEY)).parts(deliveries)
    names = list(built.components)
    return [(names[part.component], part.task, Seal(KEY).unsealed(part.payload)[0]) for part in parts]


@pytest.mark.parametrize("bad", [threading.Lock(), [OneWayError(1, 2)]], ids=["lock", "one way"])
def test_a_tuple_that_cannot_travel_is_one_dead_letter_and_its_batch_goes_on(bad):
    batch = Batch([1, bad, 3], "lane", range(10, 13))
    (sink, _, dead), *others = packed([Delivery("out", task, batch) for task in range(2)])
    [letter] = dead.values
    assert (sink, letter.value, letter.component, letter.offset) == ("dead-letters", repr(bad), "double", 11)
    assert [(name, task, rest.values, list(rest.offsets)) for name, task, rest in others] == [
        ("out", task, [1, 3], [10, 12]) for task in range(2)
    ]
    assert [name for name, _, _ in packed([Delivery("out", 0, Batch([bad], "lane", range(1)))])] == [sink]


def test_a_dead_letter_that_cannot_travel_keeps_its_error():
    letter = DeadLetter(threading.Lock(), "double", "ValueError", "lane", 0)
    [(_, _, dead)] = packed([Delivery("dead-letters", 0, Batch([letter], "lane", range(1)))])
    assert dead.values == [letter._replace(value=repr(letter.value))]


def test_the_figures_of_a_task_that_has_died_still_count():
    statuses = Statuses(graph_of(topology()))
    for task, process, acked in (0, 100, 3), (1, 101, 10), (0, 100, 5), (0, 102, 1):
        statuses.note(Status("out", task, process, Metrics(acked=acked)))
    assert statuses.metrics()["out"].acked == 16


@contextlib.contextmanager
def child(folder, source=TOPOLOGY, **changes):
    (folder / "topology.py").write_text(source)
    spec = specs.spec_of(topology(), "topology.py", [], {}) | changes
    for name, contents in (specs.files_of(spec) | {specs.KEY: KEY}).items():
        (folder / name).write_bytes(contents)
    command = [sys.executable, "-m", "fanfold.stream.storm.child", folder, "double", "0"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            yield process
        finally:
            process.kill()


def next_frame(process):
    while (frame := frames.read_frame(process.stdout)).kind == frames.STATUS:
        pass
    return frame


def test_a_bolt_drops_what_is_not_signed_and_emits_before_it_acks(tmp_path):
    def send(id, payload):
        FrameWriter(process.stdin).write(Frame(frames.MESSAGE, id, [Part(payload)]))

    def emitted(id):
        emit, ack = next_frame(process), next_frame(process)
        assert (emit.kind, emit.id, ack) == (frames.EMIT, id, Frame(frames.ACK, id, []))
        return [value for part in emit.parts for value in Seal(KEY).unsealed(part.payload)[0].values]

    with child(tmp_path) as process:
        send(1, bytes(32) + pickle.dumps(Makes(tmp_path / "made")))
        assert next_frame(process) == Frame(frames.ACK, 1, [])
        send(2, signed(unreadable := b"cnowhere\nThing\n."))
        [letter] = emitted(2)
        assert letter.value == unreadable and "No module named 'nowhere'" in letter.error
        send(3, Seal(KEY).sealed((Batch([1, 2], "lane", range(2)), "tuples")))
        assert emitted(3) == [2, 4]
        FrameWriter(process.stdin).write(Frame(frames.STOP))
        assert b"did not sign" in process.communicate(timeout=PATIENCE)[1] and process.returncode == 0
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        ("import nowhere", {}, "No module named 'nowhere'"),
        (TOPOLOGY.replace("parallelism=2", "parallelism=3"), {}, "must build the same topology"),
        (TOPOLOGY, {"version": specs.VERSION + 1}, "another version of fanfold"),
    ],
    ids=["import", "different", "version"],
)
def test_a_task_that_cannot_start_says_why(source, changes, message, tmp_path):
    with child(tmp_path, source, **changes) as process:
        frame = next_frame(process)
        assert frame.kind == frames.ERROR and message in frame.parts[0].payload.decode()
        assert process.wait(PATIENCE) == 1


def test_a_task_that_is_stuck_ends_when_its_worker_has_gone(tmp_path):
    with child(tmp_path, "import time; print('stuck'); time.sleep(600)") as process:
        assert process.stderr.readline() == b"stuck\n"
        process.stdout.close()
        assert process.wait(PATIENCE) == 1
