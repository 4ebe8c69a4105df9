"""Keyed results that stay on the ranks."""

import os
import signal
import time
from typing import NamedTuple

import numpy as np
import pytest
from bits import assert_same_bits
from partial_jobs import JOBS, RECORDS, by_number

import fanfold as ff

needs_ranks = pytest.mark.suite("mpi")
sums = ff.Job(by_number, ff.by_key(ff.sum))
listed = ff.Job(lambda key, value: (key, value), ff.collect)


@needs_ranks
@pytest.mark.parametrize("name", ["texts", "nested", "group"])
@pytest.mark.parametrize("on", ["cpu", "python"])
def test_its_parts_make_up_the_result(on, name, monkeypatch):
    job = ff.Job(*JOBS[name])
    expected = job(range(RECORDS), on=on)
    monkeypatch.setenv("FANFOLD_MEMORY", "1M" if name == "texts" else "")
    spread = job(range(RECORDS), on=ff.mpi(3, on=on, spread=True))
    assert repr(spread) == f"<SpreadResult: {len(expected):,} keys on 3 of the ranks>"
    assert_same_bits(spread.gather(), expected)


@needs_ranks
def test_it_is_the_next_jobs_input_where_it_lies(monkeypatch):
    whole, spread = sums(range(RECORDS)), sums(range(RECORDS), on=ff.mpi(3, spread=True))
    for elsewhere in "cpu", ff.mpi(2):
        assert_same_bits(listed(spread, on=elsewhere), listed(whole))

    monkeypatch.delattr(type(spread), "_stretches")  # so nothing can be gathered
    for strategy in "master-worker", "collective", "pipelined", "shuffle":
        assert_same_bits(listed(spread, on=ff.mpi(3, strategy=strategy)), listed(whole))
    pids = ff.mapreduce(lambda key, value: os.getpid(), ff.collect, spread, on=ff.mpi(3, on="python"))
    assert np.count_nonzero(np.diff(pids)) == 2
    numbered = ff.Job(lambda key, value, n: (n // 7, value), ff.by_key(ff.max))
    again = numbered(spread, range(len(whole)), on=ff.mpi(3, spread=True))
    assert_same_bits(listed(again, on=ff.mpi(3)), listed(numbered(whole, range(len(whole)))))


@needs_ranks
def test_the_function_of_a_group_runs_on_the_ranks_and_its_classes_come_home():
    class Seen(NamedTuple):
        pid: int
        total: float

    reducer = ff.group(lambda key, values: Seen(os.getpid(), values.sum()))
    seen = list(ff.mapreduce(by_number, reducer, range(RECORDS), on=ff.mpi(3, spread=True)).gather().values())
    assert {type(each) for each in seen} == {Seen}
    assert len({each.pid for each in seen} - {os.getpid()}) == 3
    with pytest.raises(ZeroDivisionError, match="for the key -"):
        ff.mapreduce(
            by_number, ff.group(lambda key, _: 1 // (key > 0)), range(RECORDS), on=ff.mpi(3, spread=True)
        )


@needs_ranks
def test_parts_of_different_types_are_read_as_the_whole_is():
    job = ff.Job(by_number, ff.group(lambda key, values: len(values) if key < 10**7 else 0.5))
    expected = listed(job(range(RECORDS)))
    assert_same_bits(listed(job(range(RECORDS), on=ff.mpi(3, spread=True)), on=ff.mpi(3)), expected)


@needs_ranks
def test_each_rank_writes_its_part_as_parquet(tmp_path):
    import pyarrow.parquet

    spread = sums(range(RECORDS), on=ff.mpi(3, spread=True))
    paths = spread.to_parquet(tmp_path / "sums")
    assert sorted(map(str, (tmp_path / "sums").iterdir())) == paths and len(paths) == 3
    assert pyarrow.parquet.read_table(paths).equals(sums(range(RECORDS)).to_arrow())
    with pytest.raises(ff.InputError, match="has Parquet files in it already"):
        spread.to_parquet(tmp_path / "sums")
    with pytest.raises(ff.InputError, match="is a file"):
        spread.to_parquet(paths[0])
    with pytest.raises(ff.InputError, match="cannot write in"):
        spread.to_parquet(f"{paths[0]}/below")
    with pytest.raises(ff.ArgumentError, match="path of a folder, not NoneType"):
        spread.to_parquet(None)


@needs_ranks
@pytest.mark.parametrize("records", [0, 1])
def test_it_may_have_fewer_keys_than_ranks(records, tmp_path):
    spread = sums(range(records), on=ff.mpi(3, spread=True))
    assert len(spread) == records and spread.gather() == sums(range(records))
    assert ff.mapreduce(lambda key, value: 1, ff.sum, spread, on=ff.mpi(3)) == records
    assert len(spread.to_parquet(tmp_path)) == 1


@needs_ranks
def test_the_ranks_drop_it_when_the_caller_does():
    def holds(key, value):
        from fanfold.cluster.rank.node import store

        return sum(isinstance(token, int) for token in store)

    kept, dropped = (sums(range(RECORDS), on=ff.mpi(3, spread=True)) for _ in range(2))
    before = ff.mapreduce(holds, ff.max, kept, on=ff.mpi(3, on="python"))
    del dropped
    assert ff.mapreduce(holds, ff.max, kept, on=ff.mpi(3, on="python")) < before


@needs_ranks
def test_what_cannot_be_spread_is_refused(tmp_path):
    on = ff.mpi(3, spread=True)
    with pytest.raises(ff.ArgumentError, match=r"The reducer is ff\.sum"):
        ff.mapreduce(abs, ff.sum, range(3), on=on)
    for options in {"until": bool}, {"checkpoint": tmp_path / "saved"}:
        with pytest.raises(ff.ArgumentError, match="only once its job is over"):
            sums(range(3), on=on, **options)
    with pytest.raises(ff.ArgumentError, match="only once its job is over"):
        next(sums.watch(range(3), on=on))


def test_only_a_shuffle_leaves_a_result_spread():
    with pytest.raises(ff.ArgumentError, match='goes with strategy="shuffle"'):
        ff.mpi(2, strategy="collective", spread=True)


def dying_once(note, record):
    """A mapper that kills a rank other than 0, at about this record."""

    def mapper(n):
        from mpi4py import MPI

        if n >= record and MPI.COMM_WORLD.Get_rank() == 1 and not note.exists():
            note.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return int(n) % 50, 1

    return mapper


@needs_ranks
@pytest.mark.parametrize("record", [0, 300], ids=["holding nothing", "holding its share"])
def test_a_job_that_loses_a_rank_gathers_its_result_in_the_caller(record, tmp_path, monkeypatch):
    monkeypatch.setattr("fanfold.cluster.caller.scheduler.ROUND_SECONDS", 0)
    monkeypatch.setattr("fanfold.cluster.caller.scheduler._WORK_PER_CLOSING", 0)
    mapper, on = dying_once(tmp_path / "died", record), ff.mpi(3, on="python", spread=True)
    spread = ff.mapreduce(lambda n: time.sleep(1e-3) or mapper(n), ff.by_key(ff.sum), range(1000), on=on)
    assert repr(spread) == "<SpreadResult: 50 keys on the caller>"
    assert spread.gather() == dict.fromkeys(range(50), 20)
    assert len(spread.to_parquet(tmp_path / "sums")) == 1


@needs_ranks
def test_what_cannot_be_made_again_is_a_clear_error(tmp_path):
    earlier = sums(range(RECORDS), on=ff.mpi(3, spread=True))
    batches = ff.batches(np.arange(1000).reshape(10, 100))
    with pytest.raises(ff.DeviceError, match="the input cannot be read twice"):
        ff.mapreduce(
            dying_once(tmp_path / "died", 300),
            ff.by_key(ff.sum),
            batches,
            on=ff.mpi(3, on="python", spread=True),
        )
    for use in earlier.gather, lambda: listed(earlier, on=ff.mpi(3)):
        with pytest.raises(ff.DeviceError, match="a part of a spread result is lost"):
            use()


@needs_ranks
def test_under_mpiexec_every_rank_uses_it(tmp_path):
    from ranks import under_mpiexec

    script = f"""
        import fanfold as ff

        sums = ff.mapreduce(lambda n: (n % 100, n), ff.by_key(ff.sum), range(1000), on=ff.mpi(spread=True))
        total = ff.mapreduce(lambda key, value: value, ff.sum, sums, on="mpi")
        say(len(sums), total, sums.gather()[7], len(sums.to_parquet({str(tmp_path)!r})))
    """
    done = under_mpiexec(2, script)
    assert done.lines == [f"{rank} 100 499500 4570 2" for rank in range(2)], done.stderr
