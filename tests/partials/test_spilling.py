"""Keys past the memory budget: the same value, in bounded memory, with nothing left on disk."""

import os
import pickle
import sys

import numpy as np
import pytest
from bits import assert_same_bits
from scripts import output_of

import fanfold as ff
from fanfold.partials import budget
from fanfold.partials.spilling import is_mapped

RNG = np.random.default_rng(8)
KEYS = RNG.integers(0, 6000, 30_000) ** 3
VALUES = RNG.standard_normal(len(KEYS))
WORDS = [b"%d" % key for key in KEYS[:5000]]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def is_spilled(result):
    return is_mapped((result.key_column, result.value_column))


def by_number(i):
    return KEYS[i], VALUES[i]


def by_word(i):
    return (WORDS[i % 5000], i % 2), (WORDS[i // 7], i)


def nested(i):
    return KEYS[i] % 1000, (KEYS[i], VALUES[i])


JOBS = {
    "numbers": (by_number, ff.by_key((ff.stats, ff.top(2), ff.first, ff.reducer(max, None), ff.collect))),
    "texts": (by_word, ff.by_key((ff.count, ff.min, ff.top(2), ff.collect))),
    "nested": (nested, ff.by_key((ff.count, ff.by_key(ff.sum)))),
    "group": (by_word, ff.group(lambda key, values: values[:2] if key[1] else None, sort=True)),
    "objects": (by_number, ff.group(lambda key, values: {key} if key > 10**11 else len(values))),
}


@pytest.mark.parametrize("most_runs", [3, 64])
@pytest.mark.parametrize("name", JOBS)
def test_the_value_is_the_same(name, most_runs, monkeypatch, tmp_path):
    job = ff.Job(*JOBS[name])
    expected = job(range(6000))
    monkeypatch.setattr("fanfold.partials.keyed._MOST_RUNS", most_runs)
    monkeypatch.setenv("FANFOLD_MEMORY", "500K")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    result = job(range(6000), on=ff.cpu(threads=3))
    assert is_spilled(result) and not is_spilled(expected)
    assert_same_bits(list(result.items()), list(expected.items()))
    assert pickle.loads(pickle.dumps(result)) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", JOBS)
def test_plain_python_spills_too(name, monkeypatch):
    job = ff.Job(*JOBS[name])
    expected = job(range(3000), on="python")
    monkeypatch.setenv("FANFOLD_MEMORY", "500K")
    *_, result = job.watch(range(3000), on="python")
    assert is_spilled(result)
    assert_same_bits(list(result.items()), list(expected.items()))


@pytest.mark.parametrize(
    "pair",
    [lambda i: (i % 900 if i < 2000 else str(i), i), lambda i: (i % 900, i if i < 2000 else sys.stdout)],
    ids=["keys of two kinds", "values that do not pickle"],
)
def test_what_plain_python_cannot_spill_stays_in_memory(pair, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", "500K")
    expected = {}
    for key, value in map(pair, range(3000)):
        expected.setdefault(key, []).append(value)
    result = ff.mapreduce(pair, ff.by_key(ff.collect), range(3000), on="python")
    assert [(key, values.tolist()) for key, values in result.items()] == list(expected.items())


def test_spilled_tallies_pickle_and_merge(monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", "500K")
    early, late = (ff.by_key(ff.collect).tally() for _ in range(2))
    for i in range(4000):
        (early if i < 2000 else late).add(i, (i % 700, i))
    late.merge(pickle.loads(pickle.dumps(early)))
    assert late.result() == {key: list(range(key, 4000, 700)) for key in range(700)}


def test_a_spilled_result_is_an_input_and_a_table(on, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", "100K")
    monkeypatch.setattr("fanfold.inputs.keyed._PIECE_BYTES", 10_000)
    places = ff.mapreduce(lambda i: (WORDS[i], i), ff.by_key(ff.collect), range(2000))
    assert is_spilled(places)
    words, sizes = ff.mapreduce(lambda word, each: (word, len(each)), ff.collect, places, on=on)
    assert words.tolist() == sorted(set(WORDS[:2000]))
    assert sizes.tolist() == list(map(WORDS[:2000].count, words))
    firsts = ff.mapreduce(lambda i: places[WORDS[i]][0], ff.collect, range(50), on=on)
    assert firsts.tolist() == list(map(WORDS.index, WORDS[:50]))


@linux_only
def test_files_go_with_the_result(monkeypatch):
    job = ff.Job(by_number, ff.by_key(ff.sum))
    job(range(len(KEYS)))
    monkeypatch.setenv("FANFOLD_MEMORY", "100K")
    before = len(os.listdir("/proc/self/fd"))
    result = job(range(len(KEYS)))
    assert len(os.listdir("/proc/self/fd")) > before
    del result
    assert len(os.listdir("/proc/self/fd")) <= before


PEAK = """
    import os

    def resident(field):
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith(field))

    STEMS = [b"%04d" % i for i in range(2048)]

    def number(i):
        return i * 2654435761 % 2**32

    job, records = {job}, {records}
    job(range(100), on=ff.cpu(threads=2))
    os.environ["FANFOLD_MEMORY"] = "{budget}"
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    idle = resident("VmRSS")
    result = job(range(records), on=ff.cpu(threads=2))
    peak = resident("VmHWM")
    from fanfold.partials.spilling import size_of
    print(peak - idle, size_of((result.key_column, result.value_column)), len(result))
"""
BUDGET = 16 << 20


@linux_only
@pytest.mark.parametrize(
    ("job", "records", "keys"),
    [
        ("ff.Job(lambda i: (number(i), i * 0.1), ff.by_key(ff.sum))", 4_200_000, 4_200_000),
        ("ff.Job(lambda i: ((STEMS[i % 2048], STEMS[i >> 11]), 1), ff.by_key(ff.sum))", 2_100_000, 2_100_000),
        ("ff.Job(lambda i: (number(i % 10**6), (i, i)), ff.by_key(ff.collect))", 3_400_000, 10**6),
        ("ff.Job(lambda i: (number(i % 10**5), i), ff.group(lambda k, v: v))", 8_300_000, 10**5),
    ],
    ids=["integers", "texts", "collect", "group"],
)
def test_four_times_the_budget_peaks_within_one_and_a_half(job, records, keys):
    peak, size, count = map(int, output_of(PEAK.format(job=job, records=records, budget=BUDGET)).split())
    assert count == keys
    assert size >= 4 * BUDGET
    assert peak <= 1.5 * BUDGET


@linux_only
def test_the_best_texts_are_found_in_bounded_memory():
    job = "ff.Job(lambda i: (number(i), STEMS[i % 2048]), ff.top(3))"
    script = PEAK.replace("size_of((result.key_column, result.value_column)), ", "")
    peak, count = map(int, output_of(script.format(job=job, records=3_000_000, budget=BUDGET)).split())
    assert count == 3
    assert peak <= 1.5 * BUDGET


@linux_only
def test_a_full_disk(tmp_path):
    printed = output_of(f"""
        import os, resource
        os.environ.update(TMPDIR={str(tmp_path)!r})
        job = ff.Job(lambda i: (i, i), ff.by_key(ff.sum))
        job(range(300_000))
        os.environ.update(FANFOLD_MEMORY="1M")
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        try:
            job(range(300_000))
        except ff.SpillError as error:
            print(error)
        print(len(job(range(10))))
    """)
    assert f"cannot be kept in {tmp_path}: File too large. Free some space" in printed
    assert printed.endswith("\n10")
    assert not list(tmp_path.iterdir())


def test_a_missing_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("FANFOLD_MEMORY", "100K")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(ff.SpillError, match="absent: No such file or directory"):
        ff.mapreduce(by_number, ff.by_key(ff.sum), range(len(KEYS)))


@pytest.mark.parametrize(
    ("setting", "size"), [("512M", 2**29), ("2GiB", 2**31), (" 1.5 gb", 3 * 2**29), ("100000", 100_000)]
)
def test_sizes(setting, size, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", setting)
    assert budget.memory_budget() == size


@pytest.mark.parametrize("setting", ["lots", "-1G", "512", "1X"])
def test_bad_sizes(setting, monkeypatch):
    monkeypatch.setenv("FANFOLD_MEMORY", setting)
    with pytest.raises(ff.InputError, match="FANFOLD_MEMORY must be"):
        ff.mapreduce(by_number, ff.by_key(ff.sum), range(3))


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "900", "memory.max": "1000"}, 900),
        ("4:memory:/elsewhere\n3:cpu:/", {"memory/memory.limit_in_bytes": "700"}, 700),
        ("0::/", {"memory.max": "max"}, None),
    ],
)
def test_cgroup_limits(membership, files, limit, tmp_path):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert budget.cgroup_limit(tmp_path / "membership", tmp_path) == limit
