"""`ff.python(processes=n)`."""

import collections
import dataclasses
import gzip
import importlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from scripts import PATIENCE, command, output_of

import fanfold as ff
from fanfold.devices.python.shipping import Shared
from fanfold.inputs.reading import read
from fanfold.inputs.windows import window

TWO = ff.python(processes=2)
VALUES = np.random.default_rng(1).standard_normal(6000) * 10.0 ** (np.arange(6000) % 30)
LEVEL = 1

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


@dataclasses.dataclass(frozen=True, order=True)
class Tag:
    name: str

    def level(self):
        return LEVEL


def shown(value):
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return repr(value)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_every_reducer_gives_the_bits_of_one_process():
    reducers = (
        *(ff.sum, ff.count, ff.mean, ff.stats, ff.min, ff.max, ff.argmin, ff.argmax, ff.first, ff.any),
        *(ff.top(5), ff.collect, ff.histogram(8, range=(-9, 9)), ff.reducer(lambda a, b: a + b, 0.0)),
    )
    for job in (
        ff.Job(lambda x: x, reducers),
        ff.Job(lambda x: (int(abs(x)) % 5, x), ff.by_key((ff.stats, ff.collect, ff.argmax), keys=5)),
    ):
        assert shown(job(VALUES, on=TWO)) == shown(job(VALUES, on="python"))
    assert ff.mapreduce(lambda x: x, ff.sum, VALUES, on=TWO) == math.fsum(VALUES)


def test_a_reducer_that_is_not_commutative():
    joined = ff.mapreduce(str, ff.reducer(lambda a, b: a + b, ""), range(5000), on=TWO)
    assert joined == "".join(map(str, range(5000)))


def test_records_run_in_other_processes_that_are_kept():
    def pids():
        return set(ff.mapreduce(lambda i: time.sleep(0.01) or os.getpid(), ff.collect, range(40), on=TWO))

    first = pids()
    assert os.getpid() not in first
    assert len(first | pids() | pids()) == 2


@pytest.mark.parametrize(
    "inputs",
    [
        [range(5, 3000, 3)],
        [[{"n": n} for n in range(500)], ff.trials(seed=2)],
        [ff.product(list("abcdefg"), np.arange(53), range(3))],
        [ff.product(range(2), list(range(700)))],
        [np.arange(3000.0).reshape(1000, 3)[::-2, :2]],
        [ff.batches([np.arange(n) for n in (300, 0, 700, 1)])],
        [ff.text(bytes(range(256)) * 4, 3)],
        [[]],
    ],
)
def test_every_kind_of_input(inputs):
    def describe(*record):
        return repr([each.random() if hasattr(each, "random") else each for each in record])

    job = ff.Job(describe, ff.collect)
    assert list(job(*inputs, on=TWO)) == list(job(*inputs, on="python"))


def test_tables_and_keyed_results(tmp_path):
    pytest.importorskip("pyarrow")
    (tmp_path / "sales.csv").write_text("shop,sold\n" + "".join(f"s{n % 700},{n}\n" for n in range(1400)))
    sales = ff.table(tmp_path / "sales.csv")
    totals = ff.mapreduce(lambda row: (row.shop, row.sold), ff.by_key(ff.sum), sales, on=TWO)
    assert dict(totals) == {f"s{n}": 2 * n + 700 for n in range(700)}
    assert ff.mapreduce(lambda shop, sold: sold - 2 * int(shop[1:]), ff.sum, totals, on=TWO) == 700 * 700


def test_structured_records_have_attributes_and_rows_are_read_only():
    table = np.array([(n, n / 2) for n in range(100)], [("size", "i4"), ("price", "f8")])
    job = ff.Job(lambda row, *, table: row.size + table[2].price, ff.sum)
    assert job(table, params={"table": table}, on=TWO) == 5050
    assert not ff.mapreduce(lambda row: row.flags.writeable, ff.any, np.zeros((9, 4))[:, ::2], on=TWO)


def test_a_span_takes_only_its_own_records():
    for inputs in ([list(range(10**5))], [np.zeros(10**5)], [ff.product(range(9), np.zeros(10**5))]):
        source = read(inputs, compiled=False).first()
        start = min(source.length - 10, 10**5 - 5)
        part = window(source, start, start + 10)
        assert len(Shared().dumps(part)) < 2000
        assert all(part.record(at) == source.record(at) for at in range(start, start + 10))


def test_the_job_is_pickled_once(tmp_path):
    class Heavy:
        def __reduce__(self):
            pickled.append(None)
            return int, (2,)

    def count(records):
        pickled.clear()
        job = ff.Job(lambda i, *, heavy: heavy, ff.sum)
        assert job(range(records), params={"heavy": Heavy()}, on=TWO) == 2 * records
        return len(pickled)

    pickled = []
    assert count(50_000) == count(1) <= 2  # once to be sent, and once to see what code it refers to


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_json_and_re_over_files(tmp_path, opener):
    rows = [{"path": f"/page/{n % 7}?q={n}", "size": n} for n in range(4000)]
    for number in range(2):
        with opener(tmp_path / f"{number}.log", "wt") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows[number::2])
    pattern = re.compile(r"/page/(\d+)")

    def size_by_page(line):
        row = json.loads(line)
        return pattern.match(row["path"])[1], row["size"]

    expected = collections.Counter()
    for row in rows:
        expected[str(row["size"] % 7)] += row["size"]
    assert (
        dict(ff.mapreduce(size_by_page, ff.by_key(ff.sum), ff.lines(tmp_path / "*.log"), on=TWO)) == expected
    )


def test_objects_come_home_as_their_own_classes():
    @dataclasses.dataclass(frozen=True, order=True)
    class Local:
        number: int

        def seen(self):
            return seen

    seen = []
    counts = ff.mapreduce(lambda i: (Tag(str(i % 2)), 1), ff.by_key(ff.sum), range(900), on=TWO)
    assert dict(counts) == {Tag("0"): 450, Tag("1"): 450}
    records = [Local(n) for n in range(300)]
    assert list(ff.mapreduce(lambda each: each, ff.collect, records, on=TWO)) == records
    assert ff.mapreduce(Local, ff.max, range(300), on=TWO) == Local(299)
    assert Local(0).seen() is seen


def test_globals_are_read_at_every_job(monkeypatch):
    job = ff.Job(lambda i: Tag("").level() + int(os.environ["EXTRA"]), ff.sum)
    for level in (1, 5):
        monkeypatch.setitem(globals(), "LEVEL", level)
        monkeypatch.setenv("EXTRA", str(level))
        assert job(range(100), on=TWO) == 200 * level


def test_an_importable_module_is_kept_up_to_date(tmp_path, monkeypatch):
    source = """
import threading
LOCK, MISSING, RATE = threading.Lock(), object(), 2
class Fees:
    flat = 0
def price(i, default=MISSING):
    with LOCK:
        return RATE + Fees.flat + (default is not MISSING)
"""
    path = tmp_path / "own_prices.py"
    path.write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "own_prices", None)
    del sys.modules["own_prices"]
    module = importlib.import_module("own_prices")

    def prices():
        return set(ff.mapreduce(lambda i: module.price(i), ff.collect, range(50), on=TWO))

    assert prices() == {2}
    module.RATE, module.Fees.flat = 30, 400
    assert prices() == {430}
    path.write_text(source.replace("RATE + ", "extra() + ") + "def extra(): return 7\n")
    os.utime(path, (1, 1))
    assert prices() == {430}
    importlib.reload(module)
    assert prices() == {7}


def test_functions_of_a_script_with_no_file():
    script = """
        import functools, sys
        assert not {"loky", "cloudpickle"} & set(sys.modules)
        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def shifted(n):
            if n == 0:
                print("printed")
            return fib(n) + SHIFT
        for SHIFT in (0, 1):
            print(ff.mapreduce(shifted, ff.sum, range(11), on=ff.python(2)), flush=True)
    """
    assert output_of(script).split() == ["printed", "143", "printed", "154"]


def die(how):
    if how == "exit":
        os._exit(3)
    if how == signal.SIGSEGV:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), how)


@pytest.mark.parametrize("how", ["exit", signal.SIGKILL, signal.SIGSEGV])
def test_a_death_loses_nothing_and_counts_nothing_twice(tmp_path, how):
    (tmp_path / "numbers").write_text("".join(f"{n}\n" for n in range(5000)))

    def fragile(line):
        marker = tmp_path / f"died-{int(line)}"
        if int(line) in (3000, 3001) and not marker.exists():
            marker.touch()
            die(how)
        return int(line)

    assert ff.mapreduce(fragile, ff.collect, ff.lines(tmp_path / "numbers"), on=TWO).tolist() == [
        *range(5000)
    ]
    assert len(list(tmp_path.glob("died-*"))) == 2


def test_a_death_between_stretches_whose_batches_are_gone():
    pids = ff.mapreduce(lambda i: time.sleep(0.01) or os.getpid(), ff.collect, range(40), on=TWO)

    def batches():
        buffer = np.empty(500, np.int64)
        for number in range(3):
            buffer[:] = np.arange(500) + 500 * number
            yield buffer
        for pid in set(pids):
            os.kill(pid, signal.SIGKILL)

    assert ff.mapreduce(int, ff.collect, ff.batches(batches()), on=TWO).tolist() == [*range(1500)]


def test_a_record_that_always_kills_is_named(tmp_path):
    (tmp_path / "words").write_text("fine\n" * 700 + "fatal\n" + "fine\n" * 300)
    with pytest.raises(
        ff.DeviceError, match=r"record 700 ends its worker .* \(killed by SIGKILL\)"
    ) as caught:
        ff.mapreduce(
            lambda line: die(signal.SIGKILL) if line == b"fatal" else 1,
            ff.sum,
            ff.lines(tmp_path / "words"),
            on=TWO,
        )
    assert "words, line 701" in caught.value.__notes__[0]


def test_the_lowest_error_arrives_with_its_traceback():
    def parse(text):
        if text == "{slow":
            time.sleep(0.2)
        return json.loads(text)

    with pytest.raises(json.JSONDecodeError) as caught:
        ff.mapreduce(parse, ff.sum, ["1"] * 50 + ["{slow"] + ["{quick"] * 500, on=TWO)
    assert caught.value.doc == "{slow"
    assert caught.value.__notes__[0].startswith("in record 50, at ")
    assert re.search(r'test_processes.py", line \d+, in parse', str(caught.value.__cause__))


def test_errors_that_cannot_be_pickled():
    class Picky(LookupError):
        def __init__(self, code, *, lock):
            super().__init__(f"code {code}")
            self.code, self.lock = code, lock

    def fail(i):
        raise Picky(i + 7, lock=threading.Lock())

    with pytest.raises(Picky, match="code 7") as caught:
        ff.mapreduce(fail, ff.sum, range(9), on=TWO)
    assert caught.value.code == 7 and "lock" in caught.value.lock


def test_what_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with pytest.raises(ff.ArgumentError, match=r"^the variable lock of <lambda>\(\) cannot be sent"):
        ff.mapreduce(lambda i: lock.locked(), ff.sum, range(9), on=TWO)
    with pytest.raises(ff.ArgumentError, match=r"^the param 'guard' cannot be sent"):
        ff.mapreduce(lambda i, guard: 1, ff.sum, range(9), params={"guard": lock}, on=TWO)
    with pytest.raises(ff.ArgumentError, match=r"(?s)^a record cannot be sent.*lock.*in record 400"):
        ff.mapreduce(lambda each: 1, ff.sum, [0] * 400 + [lock] + [0] * 99, on=TWO)
    with pytest.raises(ff.ArgumentError, match=r"value that the mapper emitted cannot be sent.*lock"):
        ff.mapreduce(lambda i: threading.Lock(), ff.collect, range(9), on=TWO)


def test_early_stops_are_those_of_a_sequential_loop():
    def wanted(i):
        while i > 900:
            pass
        return i if i == 900 else None

    result = ff.Job(wanted, ff.first).run(range(10**9), on=TWO)
    assert (result.value, result.report.records, result.report.stopped) == (900, 901, True)
    result = ff.Job(lambda i: (i == 10, 1 // (i - 3001) < 0 and i == 3000), ff.any).run(range(10**9), on=TWO)
    assert (result.value, result.report.records) == ((True, True), 3001)


def test_until_watch_and_progress(capsys):
    job = ff.Job(lambda i: i, ff.count)
    assert job(range(10**9), until=lambda count: count > 6000, on=TWO, progress=True) == 6144
    assert "records" in capsys.readouterr().err
    assert list(job.watch(range(6000), on=TWO)) == [4096, 5120, 6000]


SPINNING = """
    import os, sys
    def spin(i):
        os.write(1, b"%d\\n" % os.getpid())
        return sum(range(10**15))  # never lets go of the GIL
    try:
        ff.mapreduce(spin, ff.sum, range(9), on=ff.python(2))
    except KeyboardInterrupt:
        print(ff.mapreduce(abs, ff.sum, range(9), on=ff.python(2)), flush=True)
        sys.stdin.read()
"""


@pytest.fixture
def spinning():
    """A script in a process group of its own, and the two workers of its job."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command(SPINNING), text=True, start_new_session=True, **pipes) as script:
        try:
            yield script, [int(script.stdout.readline()) for _ in range(2)]
        finally:
            script.kill()


def test_ctrl_c_stops_the_workers_and_the_next_job_runs(spinning):
    script, workers = spinning
    os.killpg(script.pid, signal.SIGINT)
    assert script.stdout.readline() == "36\n"
    assert not any(map(is_running, workers))
    assert script.communicate("", PATIENCE) == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a worker needs the GIL to notice")
def test_workers_do_not_outlive_a_killed_parent(spinning):
    script, workers = spinning
    script.kill()
    wait_until(lambda: not any(map(is_running, workers)))


def test_a_forked_child_has_workers_of_its_own():
    script = """
        import os, sys, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        job = ff.Job(lambda i: time.sleep(0.01) or os.getpid(), ff.collect)
        def pids():
            return set(job(range(30), on=ff.python(2)))
        before = pids()
        if not os.fork():
            sys.exit(bool(pids() & before))
        print(os.wait()[1], pids() <= before)
    """
    assert output_of(script) == "0 True"
