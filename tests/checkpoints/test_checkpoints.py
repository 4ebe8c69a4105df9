"""`checkpoint=path`."""

import dataclasses
import gzip
import math
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold.checkpoints import checkpoint, container
from fanfold.reach import Reach

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and permissions")

VALUES = np.random.default_rng(2).standard_normal(9000) * 10.0 ** (np.arange(9000) % 30)
VERSION1 = runpy.run_path(str(Path(__file__).parent / "version1" / "jobs.py"))
SOURCE = """
RATE = 2.0
def bonus(x):
    return x + 1
def mapper(x, rng, *, level):
    return bonus(x) * RATE + level + rng.random()
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A place for a checkpoint, which is saved at every chance."""
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoint, "WORK_PER_SAVE", 0)
    return tmp_path / "job.checkpoint"


def shown(value):
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return repr(list(value.items()) if hasattr(value, "items") else value)


def abandon(job, *inputs, stretches=2, **options):
    values = job.watch(*inputs, **options)
    for _ in range(stretches):
        next(values)
    values.close()


def resumed(job, *inputs, path, first="cpu", then="cpu", stretches=2):
    abandon(job, *inputs, checkpoint=path, on=first, stretches=stretches)
    result, whole = job.run(*inputs, checkpoint=path, on=then), job.run(*inputs, on=then)
    assert shown(result.value) == shown(whole.value)
    assert 0 < result.report.resumed < result.report.records == whole.report.records
    assert not list(path.parent.glob(path.name + "*"))
    return result


@pytest.mark.parametrize(
    ("first", "then"), [(ff.cpu(1), ff.cpu(3)), ("python", ff.python(2)), (ff.python(2), "python")]
)
def test_every_part_resumes_to_the_same_bits(path, first, then):
    plain = (ff.sum, ff.stats, ff.argmin, ff.top(3), ff.collect, ff.histogram(5, range=(-3, 3)))
    job = ff.Job(lambda x: x, (*plain, ff.reducer(lambda a, b: a + b, 0.0)))
    result = resumed(job, VALUES, path=path, first=first, then=then)
    assert result.value[0] == math.fsum(VALUES)
    assert result.report.resumed == 5120 and "5,120 resumed" in repr(result.report)
    keyed = (ff.sum, ff.collect, ff.reducer(lambda a, b: a ^ b, 0))
    for reducer in (ff.by_key(keyed, keys=7), ff.by_key(keyed)):
        resumed(ff.Job(lambda i: (i % 7, i), reducer), range(9000), path=path, first=first, then=then)


def test_keys_that_have_spilled(path, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", "1MB")
    job = ff.Job(lambda i: (i * 7919 % 100_003, i), ff.by_key(ff.sum))
    abandon(job, range(200_006), checkpoint=path, stretches=20)
    assert path.stat().st_size > 1e6
    expected = {i * 7919 % 100_003: 2 * i + 100_003 for i in range(100_003)}
    assert dict(job(range(200_006), checkpoint=path).items()) == expected


@pytest.mark.parametrize(("opener", "on"), [(open, "cpu"), (gzip.open, "cpu"), (open, "python")])
def test_files_resume_and_still_name_their_lines(path, opener, on):
    names = [path.parent / f"{number}.txt" for number in range(4)]
    for name in names:
        with opener(name, "wt") as file:
            file.writelines(f"{n % 97}\n" for n in range(3000))
    job = ff.Job(lambda line: (line, 1), ff.by_key(ff.sum))
    resumed(job, ff.lines(names), path=path, first=on, then=on)
    resumed(
        ff.Job(lambda a, b: int(a) * int(b), ff.sum), *[ff.lines(names)] * 2, path=path, first=on, then=on
    )

    failing = ff.Job(lambda line, i: 1 // (i - 5500), ff.sum)
    abandon(failing, ff.lines(names), range(12000), checkpoint=path, on=on)
    with pytest.raises(ZeroDivisionError, match=r"1\.txt, line 2501"):
        failing(ff.lines(names), range(12000), checkpoint=path, on=on)
    os.utime(names[3], (5, 5))
    with pytest.raises(ff.CheckpointError, match="input 1 has changed"):
        failing(ff.lines(names), range(12000), checkpoint=path, on=on)


def test_a_list_of_batches_a_product_and_a_memmap(path):
    batches = ff.batches([VALUES[:100], VALUES[100:5000], VALUES[5000:]])
    resumed(ff.Job(abs, ff.sum), batches, path=path, stretches=4)
    resumed(ff.Job(lambda a, rng: a * rng.random(), ff.sum), ff.product([1, 2], ff.trials(4000)), path=path)
    mapped = np.memmap(path.parent / "mapped", np.uint8, "w+", shape=20_000_000)
    mapped[::1001] = 1
    resumed(ff.Job(int, ff.sum), mapped, path=path)
    abandon(ff.Job(int, ff.sum), mapped, checkpoint=path)
    mapped[-1] = 9
    with pytest.raises(ff.CheckpointError, match="input 1 has changed"):
        ff.mapreduce(int, ff.sum, mapped, checkpoint=path)


def test_until_resumes_to_the_same_stop(path):
    job = ff.Job(lambda rng: rng.random(), ff.stats)
    options = {"until": lambda stats: stats.stderr < 3e-4}
    abandon(job, ff.trials(seed=3), checkpoint=path, stretches=9, **options)
    result = job.run(ff.trials(seed=3), checkpoint=path, **options)
    assert result.value == job(ff.trials(seed=3), **options)
    assert (result.report.records, result.report.stopped, path.exists()) == (2**20, True, False)


@pytest.mark.parametrize("on", ["cpu", "python"])
def test_a_job_that_was_half_decided(path, on):
    job = ff.Job(lambda i: (i == 10, 1 // (i - 5122) < 0 and i == 5121), ff.any)
    assert resumed(job, range(9000), path=path, first=on, then=on).report.records == 5122


def test_python_objects_of_local_classes(path):
    @dataclasses.dataclass(frozen=True, order=True)
    class Local:
        number: int

    job = ff.Job(lambda i: (Local(i % 2), 1), ff.by_key(ff.sum))
    result = resumed(job, range(9000), path=path, first="python", then="python")
    assert dict(result.value) == {Local(0): 4500, Local(1): 4500}


def run_of(path, source=SOURCE, reducer=ff.sum, values=VALUES, seed=1, level=0.5, on="cpu", stop=False):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    job = ff.Job(namespace["mapper"], reducer)
    options = {"params": {"level": level}, "checkpoint": path, "on": on}
    return (abandon if stop else ff.Job.run)(job, values, ff.trials(seed=seed), **options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": SOURCE.replace("* RATE", "/ RATE")}, "the mapper has changed"),
        ({"source": SOURCE.replace("x + 1", "x + 2")}, "the function bonus has changed"),
        ({"source": SOURCE.replace("2.0", "2.5")}, "the global RATE has changed"),
        ({"level": 0.25}, "the param 'level' has changed"),
        ({"seed": 2}, "the seed of input 2 has changed"),
        ({"reducer": ff.mean}, "the reducer has changed"),
        ({"values": np.append(VALUES[:-1], 0.0)}, "input 1 has changed"),
        ({"values": VALUES[1:], "level": 1}, "the param 'level' and input 1 have changed"),
        ({"on": "python"}, 'it was saved with a compiled device, and this is on="python"'),
    ],
)
def test_a_changed_job_is_refused(path, change, cause):
    run_of(path, stop=True)
    before = path.read_bytes()
    with pytest.raises(ff.CheckpointError, match=f"does not fit this job: {cause}. Run the job as it was"):
        run_of(path, **change)
    assert path.read_bytes() == before


def test_comments_layout_and_memory_order_do_not_matter(path):
    run_of(path, stop=True)
    edited = "# Pay.\n\nUNUSED = 1" + SOURCE.replace("(x):", '(x):\n    """Extra."""\n    # Flat.\n')
    strided = np.repeat(VALUES, 2).astype(">f8")[::2]
    assert run_of(path, source=edited, values=strided).report.resumed == 5120


def test_digests_tell_values_apart():
    @dataclasses.dataclass
    class Box:
        item: object

    cycle = []
    cycle.append(cycle)
    values = [1, 1.0, True, "1", b"1", 0.0, -0.0, np.int64(1), np.int32(1), np.array([1]), [1], (1,), {1}]
    values += [{1: 1}, {1: 2}, ("a", "b"), ("ab",), Box(1), Box(2), cycle, math.sin, math.cos, np.sin, np.cos]
    values += [ff.min, ff.max, ff.argmin, ff.any, ff.all, ff.top(2), ff.top(3), ff.math.exp, ff.math.log]
    values += [ff.histogram(4, (0, 1)), ff.histogram(4, (0, 2)), ff.patterns(["a"]), ff.patterns(["b"])]
    assert len({Reach(contents=True).digest(value) for value in values}) == len(values)


def test_what_cannot_be_read_twice_is_refused(path):
    batches = iter([VALUES])
    with pytest.raises(ff.CheckpointError, match="read twice, and input 1 cannot"):
        ff.mapreduce(abs, ff.sum, ff.batches(batches), checkpoint=path)
    assert next(batches) is VALUES
    os.mkfifo(path.parent / "pipe")
    with pytest.raises(ff.CheckpointError, match="input 1 cannot: it is a pipe"):
        ff.mapreduce(len, ff.sum, ff.lines(path.parent / "pipe"), checkpoint=path)


def test_bad_places_are_refused_before_any_work(path):
    ran = []
    for place, cause in [(path / "absent" / "file", "cannot write"), (path.parent, "is not a checkpoint")]:
        with pytest.raises(ff.CheckpointError, match=cause):
            ff.mapreduce(ran.append, ff.sum, range(9), checkpoint=place, on="python")
    with pytest.raises(ff.ArgumentError, match="takes the path of a file"):
        ff.mapreduce(ran.append, ff.sum, range(9), checkpoint=True, on="python")
    assert not ran


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "damaged or truncated"),
        (lambda data: data[:9], "damaged or truncated"),
        (lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], "damaged or truncated"),
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2.*Upgrade fanfold"),
        (lambda data: b"my thesis", "is not a checkpoint, and will not be overwritten"),
        (lambda data: b"", "is not a checkpoint"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(path, spoil, cause):
    run_of(path, stop=True)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    with pytest.raises(ff.CheckpointError, match=cause):
        run_of(path)
    assert path.read_bytes() == spoiled


def test_a_pickle_is_loaded_only_if_nobody_else_could_have_written_it(path, monkeypatch):
    run_of(path, on="python", stop=True)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o620)
    with pytest.raises(ff.CheckpointError, match="other users can write it"):
        run_of(path, on="python")
    path.chmod(0o644)
    with monkeypatch.context() as patch, pytest.raises(ff.CheckpointError, match="belongs to another user"):
        patch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
        run_of(path, on="python")
    assert run_of(path, on="python").report.resumed


def test_a_failed_write_keeps_the_earlier_checkpoint(path):
    script = f"""
        import os, resource
        from fanfold.checkpoints import checkpoint
        checkpoint.SECONDS_BETWEEN = checkpoint.WORK_PER_SAVE = 0
        path, job = {str(path)!r}, ff.Job(abs, ff.collect)
        values = job.watch(range(9000), checkpoint=path)
        next(values)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path), limits[1]))
        try:
            next(values)
        except ff.CheckpointError as error:
            print(error, os.listdir(os.path.dirname(path)))
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        print(job.run(range(9000), checkpoint=path).report.resumed)
    """
    expected = f"cannot save the checkpoint {path}: File too large. The earlier one is kept."
    assert output_of(script) == f"{expected} ['job.checkpoint']\n4096"


LONG = """
    import sys
    from fanfold.checkpoints import checkpoint
    checkpoint.SECONDS_BETWEEN = {seconds}
    job = ff.Job(lambda rng: rng.standard_normal(), (ff.stats, ff.reducer(lambda a, b: a + b, 0.0)))
    job(ff.trials(9), on={on})
    print(flush=True)
    job(ff.trials(2**60), checkpoint={path!r}, on={on})
"""


def position_in(path):
    with container.opened(str(path)) as reader:
        return 0 if reader is None else next(reader).fields["cursor"]["position"]


@pytest.mark.parametrize(
    ("how", "on"), [(signal.SIGKILL, "cpu"), (signal.SIGKILL, "python"), (signal.SIGINT, "cpu")]
)
def test_a_killed_job_resumes(tmp_path, how, on):
    path = tmp_path / "job.checkpoint"
    source = LONG.format(seconds=0.05 if how == signal.SIGKILL else 0.3, on=repr(on), path=str(path))
    for _ in range(2):
        earlier, deadline = position_in(path), time.monotonic() + PATIENCE
        with subprocess.Popen(command(source), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as script:
            try:
                while position_in(path) == earlier:
                    assert script.poll() is None and time.monotonic() < deadline
                    time.sleep(0.01)
                script.send_signal(how)
                assert script.wait(PATIENCE) == -how
            finally:
                script.kill()
    saved = position_in(path)
    job = ff.Job(lambda rng: rng.standard_normal(), (ff.stats, ff.reducer(lambda a, b: a + b, 0.0)))
    options = {"until": lambda value: value[0].count > saved, "on": ff.cpu(3) if on == "cpu" else on}
    result = job.run(ff.trials(2**60), checkpoint=path, **options)
    assert result.report.resumed == saved
    assert result.value == job(ff.trials(2**60), **options)


def test_ctrl_c_saves_unless_a_record_holds_it_up(tmp_path):
    script = f"""
        import os, signal, time
        from fanfold.checkpoints import checkpoint
        from fanfold.checkpoints import interrupts
        checkpoint.SECONDS_BETWEEN, interrupts._GRACE_SECONDS = 1e6, 1e6
        def mapper(i):
            if i == 500 and os.environ.pop("INTERRUPT", None):
                signal.raise_signal(signal.SIGINT)
                time.sleep(float(os.environ["PAUSE"]))
            return i
        for pause in ("0", "1000"):
            os.environ.update(INTERRUPT="1", PAUSE=pause)
            options = dict(on="python", checkpoint={str(tmp_path / "job")!r})
            try:
                ff.mapreduce(mapper, ff.sum, range(10**5), **options)
            except KeyboardInterrupt:
                result = ff.Job(mapper, ff.sum).run(range(10**5), **options)
                print(result.value, result.report.resumed > 500)
            interrupts._GRACE_SECONDS = 0.05
    """
    assert output_of(script).splitlines() == ["4999950000 True", "4999950000 False"]


@pytest.mark.parametrize("name", VERSION1["JOBS"])
def test_checkpoints_of_version_1_resume(path, name):
    job, inputs, params = VERSION1["JOBS"][name]
    shutil.copy(VERSION1["FOLDER"] / f"{name}.checkpoint", path)
    result = job.run(*inputs, params=params, checkpoint=path)
    assert result.report.resumed == 4096
    assert shown(result.value) == shown(job(*inputs, params=params, on="python"))


def test_bytecode_of_another_python_is_refused(path):
    ours = f"collected-{VERSION1['PYTHON']}"
    other = min(each for each in VERSION1["FOLDER"].glob("collected-*") if each.stem != ours)
    job, inputs, _ = VERSION1["JOBS"][ours]
    shutil.copy(other, path)
    with pytest.raises(ff.CheckpointError, match=r"it was saved with Python 3\.\d+, and this is Python 3"):
        job(*inputs, checkpoint=path)
