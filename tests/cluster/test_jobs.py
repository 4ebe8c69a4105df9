"""Every feature of a job, on ranks. The truth is the same job on this machine."""

import gzip
import importlib
import itertools
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bits import assert_same_bits
from ranks import cpu_seconds, pids_of, soon

import fanfold as ff
from fanfold.cluster.strategies import NAMES

pytestmark = pytest.mark.suite("mpi")

NUMBERS = np.random.default_rng(5).standard_normal(12_000)
LINES = [f"{i} {'ab' * (i % 7)} w{i * i % 101}".encode() for i in range(6000)]
IN_ORDER = ff.reducer(lambda a, b: a * 0.5 + b, 0.0)  # neither commutative nor associative, as its laws say


@pytest.fixture(params=NAMES)
def strategy(request):
    return request.param


@pytest.fixture(params=["cpu", "python"])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder = tmp_path_factory.mktemp("inputs")
    for number in range(3):
        (folder / f"{number}.txt").write_bytes(b"\n".join(LINES[number * 2000 :][:2000]))
    (folder / "empty.txt").write_bytes(b"")
    (folder / "all.gz").write_bytes(gzip.compress(b"\n".join(LINES)))
    (folder / "rows.csv").write_text("\ufeffx,name\n" + "".join(f'{i},"n\n{i % 9}"\n' for i in range(3000)))
    pq.write_table(
        pa.table({"x": range(3000), "name": [f"n{i % 9}" for i in range(3000)]}), folder / "rows.parquet", 400
    )
    np.save(folder / "numbers.npy", NUMBERS)
    return folder


@pytest.fixture
def small_pieces(monkeypatch):
    """In the caller, which cuts them."""
    monkeypatch.setattr("fanfold.inputs.files.lines.PIECE_BYTES", 5000)
    monkeypatch.setattr("fanfold.inputs.files.text.PIECE_BYTES", 5000)


def refilled():
    buffer = np.empty(700)
    for start in range(0, 3500, 700):
        buffer[:] = NUMBERS[start : start + 700]
        yield buffer


def length(line):
    return len(line)


def of_row(row):
    return row.x * len(row.name)


def double(x):
    return x * 2


INPUTS = {
    "array": lambda _: (double, NUMBERS),
    "strided": lambda _: (lambda row: row[0] - row[1], NUMBERS.reshape(2, -1).T[::-1]),
    "const": lambda _: (double, ff.const(NUMBERS)),
    "memmap": lambda folder: (double, np.load(folder / "numbers.npy", mmap_mode="r")[3:]),
    "texts": lambda _: (length, LINES),
    "product": lambda _: (lambda x, i: x * i, ff.product(NUMBERS[:9000], range(2))),
    "trials": lambda _: (lambda rng, x: rng.random() * x, ff.trials(seed=3), NUMBERS[:500]),
    "batches": lambda _: (double, ff.batches(refilled())),
    "lines": lambda folder: (length, ff.lines(folder / "*.txt")),
    "lines beside an array": lambda folder: (
        lambda line, x: len(line) * x,
        ff.lines(folder / "*.txt"),
        NUMBERS[::2],
    ),
    "two files": lambda folder: (
        lambda a, b: len(a) + len(b),
        ff.lines(folder / "0.txt"),
        ff.lines(folder / "1.txt"),
    ),
    "gzip": lambda folder: (length, ff.lines(folder / "all.gz")),
    "text": lambda _: (lambda window: window[-1], ff.text(b" ".join(LINES[:1500]), 3)),
    "csv": lambda folder: (of_row, ff.table(folder / "rows.csv")),
    "parquet": lambda folder: (of_row, ff.table(folder / "rows.parquet")),
    "const table": lambda folder: (of_row, ff.const(ff.table(folder / "rows.parquet"))),
    "keyed": lambda _: (
        lambda key, n: key * n,
        ff.mapreduce(lambda i: (i % 99, i), ff.by_key(ff.sum), range(999)),
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input(kind, device, folder, small_pieces):
    def value(on):
        mapper, *inputs = INPUTS[kind](folder)
        return ff.mapreduce(mapper, ff.collect, *inputs, on=on)

    expected = value(device)
    assert len(expected)
    for strategy in NAMES if device == "cpu" else ("master-worker", "pipelined"):
        assert_same_bits(value(ff.mpi(3, on=device, strategy=strategy)), expected)


@pytest.mark.filterwarnings("ignore::fanfold.LawWarning")
def test_positions_in_files_are_those_of_one_machine(strategy, folder, small_pieces):
    job = ff.Job(lambda line: len(line) + line[0] / 7, (IN_ORDER, ff.argmax, ff.top(3)))
    lines = ff.lines(folder / "*.txt")
    assert_same_bits(job(lines, on=ff.mpi(5, strategy=strategy)), job(lines))


def test_many_keys_are_reduced_on_the_ranks(monkeypatch):
    from fanfold.cluster.caller.scheduler import ClusterScheduler

    counted, count = [], ClusterScheduler._count
    monkeypatch.setattr(
        ClusterScheduler, "_count", lambda self, ended: (counted.extend(ended.lots), count(self, ended))
    )
    job = ff.Job(lambda i: (i * 7919 % 100_003, i / 3), ff.by_key((ff.sum, ff.argmax)))
    actual = job(range(200_000), on=ff.mpi(2, strategy="master-worker"))
    assert actual.to_arrow().equals(job(range(200_000)).to_arrow())
    assert sum(kind == "share" for kind, *_ in counted) >= 2


def test_until_and_watch_see_the_same_prefixes(strategy, folder, small_pieces):
    job, on = ff.Job(length, ff.stats), ff.mpi(3, strategy=strategy)
    for records in (ff.lines(folder / "*.txt"), LINES):
        assert_same_bits(list(job.watch(records, on=on)), list(job.watch(records)))
        report = job.run(records, until=lambda stats: stats.count > 5000, on=on).report
        assert (report.records, report.stopped) == (5120, True)


def test_a_long_job_runs_in_rounds(strategy, device, folder, small_pieces, monkeypatch):
    monkeypatch.setattr("fanfold.cluster.caller.scheduler.ROUND_SECONDS", 0.0)
    monkeypatch.setattr("fanfold.cluster.caller.scheduler._WORK_PER_CLOSING", 0.0)
    job = ff.Job(length, ff.collect)
    for records in (ff.lines(folder / "0.txt"), LINES):
        assert_same_bits(job(records, on=ff.mpi(2, on=device, strategy=strategy)), job(records, on=device))


def test_other_jobs_run_while_one_is_watched():
    on, job = ff.mpi(2), ff.Job(lambda rng: rng.random(), ff.count)
    counts = [
        (count, job(ff.trials(9), on=on)) for count in itertools.islice(job.watch(ff.trials(), on=on), 3)
    ]
    assert counts == [(4096, 9), (5120, 9), (6144, 9)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: job(ff.trials(n), on=on), range(20))) == list(range(20))


def test_records_on_different_ranks_decide_a_job_together(device):
    result = ff.Job(lambda i: i < 700, (ff.any, ff.all)).run(range(10**15), on=ff.mpi(3, on=device))
    assert (result.value, result.report.records) == ((True, False), 701)


def test_a_record_beyond_an_early_stop_does_not_matter(device):
    def mapper(i):
        while i > 30:
            i += 0
        return i if i == 30 else None

    on = ff.mpi(3, on=device)
    assert ff.mapreduce(mapper, ff.first, range(1000), on=on) == 30
    pids = pids_of(on)

    def is_idle():
        before = sum(map(cpu_seconds, pids))
        time.sleep(0.3)
        return sum(map(cpu_seconds, pids)) - before < 0.03

    assert soon(is_idle)


def test_the_report_and_the_bar(strategy, capsys):
    report = ff.Job(double, ff.sum).run(NUMBERS, on=ff.mpi(3, strategy=strategy), progress=True).report
    assert list(report.shares) == ["rank 0", "rank 1", "rank 2"]
    assert min(report.shares.values()) > 0 and sum(report.shares.values()) == pytest.approx(1)
    assert "rank 2 |" in repr(report.timeline)
    assert "12.0k/12.0k" in capsys.readouterr().err


def test_explain_starts_no_ranks():
    from fanfold.cluster.caller.linking import link_of

    on = ff.mpi(7, strategy="shuffle")
    text = ff.Job(double, ff.sum).explain(NUMBERS, on=on)
    assert text.startswith('On 7 MPI ranks, by the strategy "shuffle"') and "On cpu:" in text
    assert link_of(on)._processes is None


class Refused(ValueError):
    pass


def refusing(line):
    if line[:5] in (b"4321 ", b"5999 "):
        raise Refused(f"no {len(line)}")
    return 1


def test_an_exception_names_its_rank_record_and_line(strategy, device, folder, small_pieces):
    on = ff.mpi(3, on=device, strategy=strategy)
    with pytest.raises(Refused, match="no 13") as caught:
        ff.mapreduce(refusing, ff.sum, ff.lines(folder / "*.txt"), on=on)
    rank, record = caught.value.__notes__
    assert rank.startswith("on rank ")
    assert "in record 4321 (" in record and "2.txt, line 322" in record and "raise Refused" in record
    assert ("in refusing\n" in str(caught.value.__cause__)) == (device == "python")
    assert ff.mapreduce(length, ff.count, LINES, on=on) == len(LINES)


def test_faults_in_the_input_are_as_on_one_machine(strategy, tmp_path, small_pieces):
    (tmp_path / "bad.txt").write_bytes(b"\n".join([*LINES[:3000], b"\xff", *LINES]))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"\n".join(LINES))[:-300])
    (tmp_path / "good.txt").write_bytes(b"\n".join(LINES))
    job = ff.Job(lambda line, *_: len(line), ff.sum)
    for inputs in (
        [ff.lines(tmp_path / "bad.txt", "utf-8")],
        [ff.lines(tmp_path / "cut.gz")],
        [ff.lines(tmp_path / "good.txt"), NUMBERS[:4000]],
        [ff.lines(tmp_path / "good.txt"), NUMBERS],
    ):
        with pytest.raises(ff.InputError) as expected:
            job(*inputs)
        with pytest.raises(ff.InputError) as actual:
            job(*inputs, on=ff.mpi(3, strategy=strategy))
        assert str(actual.value) == str(expected.value)


def test_what_cannot_be_sent_is_named():
    on, lock = ff.mpi(2, on="python"), threading.Lock()
    with pytest.raises(ff.ArgumentError, match="lock"):
        ff.mapreduce(lambda i: lock.locked(), ff.sum, range(3), on=on)
    with pytest.raises(ff.ArgumentError, match="a record cannot be sent") as caught:
        ff.mapreduce(lambda _: 1, ff.sum, [1, 2, 3, lock, 5], on=on)
    assert "in record 3" in caught.value.__notes__[-1]
    with pytest.raises(ff.ArgumentError, match="emitted cannot be sent"):
        ff.mapreduce(lambda _: threading.Lock(), ff.collect, range(4), on=on)


@pytest.fixture
def bytes_sent(monkeypatch):
    from fanfold.cluster.channel import Channel
    from fanfold.cluster.wire import flat

    sizes, send = [], Channel.send
    monkeypatch.setattr(
        Channel, "send", lambda self, said: (sizes.append(len(flat.packed(said))), send(self, said))
    )

    def of(*job, **options):
        sizes.clear()
        ff.mapreduce(*job, **options)
        return sum(sizes)

    return of


def test_only_spans_travel_for_what_the_ranks_have(bytes_sent, device, folder):
    on, table = ff.mpi(3, on=device), ff.const(NUMBERS)
    lookup = ff.const({i: i / 2 for i in range(5000)})
    jobs = [
        (double, [range(len(NUMBERS))], {}),
        (double, [table], {}),
        (double, [np.load(folder / "numbers.npy", mmap_mode="r")], {}),
        (length, [ff.lines(folder / "*.txt")], {}),
        (of_row, [ff.table(folder / "rows.csv")], {}),
        (lambda i, table, lookup: table[i] + lookup[i], [range(999)], {"table": table, "lookup": lookup}),
    ]
    for mapper, inputs, params in jobs:
        bytes_sent(mapper, ff.sum, *inputs, params=params, on=on)
        assert bytes_sent(mapper, ff.sum, *inputs, params=params, on=on) < 25_000
    assert 1 < bytes_sent(double, ff.sum, NUMBERS, on=on) / NUMBERS.nbytes < 1.3
    assert (
        1
        < bytes_sent(lambda i, a: a[i], ff.sum, range(9999), params={"a": NUMBERS}, on=on) / NUMBERS.nbytes
        < 1.3
    )


def test_data_past_2_gib():
    data = np.zeros(2**31 + 2**20, np.uint8)
    data[[5, 2**31 + 7, -1]] = 1, 2, 3
    expected = [5, 2**31 + 7, len(data) - 1]
    on = ff.mpi(2)
    words = data.view(np.uint64)
    found = ff.mapreduce(lambda x, i: i if x else None, ff.collect, words, range(len(words)), on=on)
    assert found.tolist() == [place // 8 for place in expected]
    assert ff.mapreduce(
        lambda i, data: data[i], ff.collect, expected, params={"data": data}, on=on
    ).tolist() == [1, 2, 3]


def test_a_module_reaches_ranks_that_cannot_import_it(tmp_path, monkeypatch):
    from fanfold.cluster.caller import shipment

    def without_path(*arguments):
        return briefing_of(*arguments)._replace(path=[])

    briefing_of = shipment.briefing_of
    monkeypatch.setattr(shipment, "briefing_of", without_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "tariffs").mkdir()
    (tmp_path / "tariffs/__init__.py").write_text(
        "from tariffs.rates import rate\ndef cost(i): return rate(i)"
    )
    try:
        for version in (2, 3):
            (tmp_path / "tariffs/rates.py").write_text(f"def rate(i): return i * {version}")
            os.utime(tmp_path / "tariffs/rates.py", (version, version))
            cost = importlib.import_module("tariffs").cost
            assert ff.mapreduce(cost, ff.sum, range(10), on=ff.mpi(2, on="python")) == 45 * version
            del sys.modules["tariffs"], sys.modules["tariffs.rates"]
    finally:
        sys.modules.pop("tariffs", None)


def test_a_mapper_sees_the_callers_environment(monkeypatch):
    def seen():
        return ff.mapreduce(lambda _: os.environ.get("TARIFF", "none"), ff.max, range(9), on=on)

    on = ff.mpi(2, on="python")
    assert seen() == "none"
    monkeypatch.setenv("TARIFF", "high")
    assert seen() == "high"
    monkeypatch.delenv("TARIFF")
    assert seen() == "none"


def test_a_refused_job_leaves_the_ranks_as_they_were(monkeypatch):
    job, on = ff.Job(lambda i: i * 31, ff.sum), ff.mpi(2)
    pids = pids_of(on)
    monkeypatch.setenv("FANFOLD_PATIENCE", "soon")
    with pytest.raises(ff.InputError, match="FANFOLD_PATIENCE"):
        job(range(3), on=on)
    monkeypatch.delenv("FANFOLD_PATIENCE")
    assert job(range(3), on=on) == 93 and pids_of(on) == pids


def test_what_a_mapper_prints_is_printed(capsys):
    ff.mapreduce(lambda i: print("record", i), ff.count, range(4), on=ff.mpi(2, on="python"))
    seen = []
    assert soon(lambda: seen.append(capsys.readouterr().out) or "".join(seen).count("record") == 4)


def test_a_mapper_that_reads_standard_input_finds_it_empty():
    def is_null(_):
        return os.path.samestat(os.fstat(0), os.stat(os.devnull))

    assert ff.mapreduce(is_null, ff.all, range(30), on=ff.mpi(3, on="python", strategy="collective"))


def test_a_rank_may_have_worker_processes():
    on = ff.mpi(1, on=ff.python(2))
    assert pids_of(on)[0] not in ff.mapreduce(lambda _: os.getpid(), ff.collect, range(20), on=on)
