"""The embedded runner: killed, interrupted, and started on state that was stored before."""

import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from commands import written
from live import PATIENCE, until

import fanfold as ff
from fanfold import stream

COUNT = 6000
TOPOLOGY = """
import time
import fanfold as ff
from fanfold import stream

def dawdle(number):
    if number % 20 == 0:
        time.sleep(0.002)
    return number

topology = stream.Topology("crashing", state="state")
numbers = topology.bolt("dawdle", dawdle, topology.spout("in", {spout}), parallelism=2)
topology.sink("each", stream.to_jsonl("each.jsonl"), numbers)
sums = topology.bolt("sums", stream.window(ff.sum, 100, time=int, on="python"), numbers)
topology.sink("out", stream.to_jsonl("sums.jsonl"), sums)
"""


def launch(folder):
    command = [sys.executable, "-m", "fanfold", "stream", "run", "topology.py"]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def interrupt_then_finish(folder, spout, feed, signals):
    """Gives what each run said. Each is fed more, so none finds all done. The last is drained at the end."""
    (folder / "topology.py").write_text(TOPOLOGY.format(spout=spout))
    rng, said, fed = random.Random(0), [], 0
    for place, number in enumerate([*signals, signal.SIGTERM], 1):
        more = range(fed, fed := place * COUNT // (len(signals) + 1) + 1)
        feed(more)
        goal = fed - rng.randrange(len(more) * 3 // 4) if place <= len(signals) else fed
        with launch(folder) as process:
            try:
                until(lambda goal=goal: has_reached(folder, goal) and catches_sigterm(process))
                process.send_signal(number)
                said.append(process.communicate(timeout=PATIENCE)[1])
            finally:
                process.kill()
        assert process.returncode == (-number if number == signal.SIGKILL else 0), said[-1]
    assert set(written(folder / "each.jsonl")) == set(range(COUNT + 1))
    sums = {(each["start"], each["value"]) for each in written(folder / "sums.jsonl")}
    assert sums == {(start, sum(range(start, start + 100))) for start in range(0, COUNT, 100)}
    return said


def has_reached(folder, goal):
    time.sleep(0.02)
    lines = path.read_bytes().split(b"\n")[:-1] if (path := folder / "each.jsonl").exists() else []
    return len(set(lines)) >= goal


@pytest.fixture
def followed(tmp_path):
    def feed(numbers):
        with (tmp_path / "numbers").open("a") as file:
            file.writelines(f"{number}\n" for number in numbers)

    return 'stream.follow("numbers", parse=int)', feed


def test_kill_9_loses_nothing_and_counts_nothing_twice(tmp_path, followed):
    interrupt_then_finish(tmp_path, *followed, [signal.SIGKILL] * 3)


def test_ctrl_c_and_sigterm_drain_so_that_nothing_is_even_repeated(tmp_path, followed):
    said = interrupt_then_finish(tmp_path, *followed, [signal.SIGINT])
    assert len(written(tmp_path / "each.jsonl")) == COUNT + 1
    assert len(written(tmp_path / "sums.jsonl")) == COUNT // 100
    assert all("finishing the tuples in flight" in text and "dawdle" in text for text in said)


@pytest.mark.suite("stream")
@pytest.mark.parametrize("kind", ["list", "stream"])
def test_kill_9_loses_nothing_from_redis(kind, redis, tmp_path):
    def feed(numbers):
        with redis.client.pipeline() as pipeline:
            for number in numbers:
                pipeline.rpush("in", number) if kind == "list" else pipeline.xadd("in", {"data": number})
            pipeline.execute()

    spout = f'stream.from_redis_{kind}("in", url="{redis.url}")'
    interrupt_then_finish(tmp_path, spout, feed, [signal.SIGKILL] * 3)


def test_a_second_ctrl_c_gives_up(tmp_path):
    (tmp_path / "topology.py").write_text(
        "import sys, time\nfrom fanfold import stream\nt = stream.Topology('stuck')\n"
        "t.sink('out', lambda n: (print('stuck', file=sys.stderr), time.sleep(600)), t.spout('in', [1]))"
    )
    with launch(tmp_path) as process:
        try:
            for expected in "stuck", "Ctrl-C again":
                assert expected in process.stderr.readline()
                until(lambda: catches_sigterm(process))
                process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130
        finally:
            process.kill()


def catches_sigterm(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("SigCgt:")[2].split()[0], 16) >> signal.SIGTERM - 1 & 1


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "there is no file"), ("x = 1", "has no topology")],
    ids=["missing", "empty"],
)
def test_a_file_without_a_topology_is_named(source, message, tmp_path):
    if source is not None:
        (tmp_path / "topology.py").write_text(source)
    with launch(tmp_path) as process:
        assert message in process.communicate(timeout=PATIENCE)[1] and process.returncode == 1


def test_state_of_format_1_opens_whole(tmp_path):
    from stream_state import version1

    shutil.copytree(Path(version1.__file__).with_suffix(""), tmp_path / "stored")
    resumed, afresh = version1.finish(tmp_path), version1.finish(None)
    assert sorted(map(repr, resumed)) == sorted(map(repr, afresh))


def test_a_tuple_that_cannot_be_stored_is_a_dead_letter_and_does_not_end_every_run(tmp_path):
    topology, out, dead = stream.Topology("test", state=tmp_path), [], []
    tuples = topology.spout("in", [(1, None), (), (2, threading.Lock()), (4, None)])
    topology.sink("out", out.append, topology.bolt("sums", stream.window(ff.sum, 10, value=0), tuples))
    topology.dead_letters(dead.append)
    topology.start().wait(PATIENCE)
    assert [each.value for each in out] == [5]
    assert [(each.offset, "pickle" in each.error) for each in dead] == [(1, False), (2, True)]


def test_state_that_does_not_fit_is_refused_and_left_alone(tmp_path):
    def start(length, parallelism=1):
        topology = stream.Topology("test", state=tmp_path)
        tuples = topology.spout("in", stream.follow(tmp_path / "none")).fields(int)
        topology.bolt("sums", stream.window(ff.sum, length, key=int), tuples, parallelism=parallelism)
        topology.start().stop()

    start(10)
    with pytest.raises(ff.CheckpointError, match="made with length 10, not 20"):
        start(20)
    start(10)
    with pytest.raises(ff.CheckpointError, match="made with parallelism 1, not 2"):
        start(10, parallelism=2)
    (path := tmp_path / "test" / "sums.0.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(ff.CheckpointError, match=r"sums\.0\.sqlite"):
        start(10)
    assert path.read_bytes() == b"not a database" * 100
