import random
from collections import Counter, defaultdict

import pytest

import fanfold as ff
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import runnable_targets

_RNG = random.Random(0)
WORDS = [bytes(_RNG.choices(b"abAB", k=size)) for size in [*range(1, 20), 63, 64, 65, 200] * 3]
LINES = [b" ".join(_RNG.choices(WORDS, k=_RNG.randrange(9))) for _ in range(400)]


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "text").write_bytes(b"\n".join(LINES))
    return ff.lines(tmp_path / "text")


def both_cases(line):
    for word in line.split():
        yield word.lower(), len(line)
        if len(line) % 2:
            yield word, 1


@pytest.mark.parametrize("target", runnable_targets())
def test_keys_in_scratch_outlive_their_records(lines, target):
    values = defaultdict(list)
    for key, value in (pair for line in LINES for pair in both_cases(line)):
        values[key].append(value)
    job = ff.Job(both_cases, ff.by_key((ff.sum, ff.max)))
    assert dict(job(lines, on=Cpu(1, target))) == {
        key: (sum(each), max(each)) for key, each in values.items()
    }


def test_texts_of_one_key_may_start_at_the_same_byte():
    def mapper(line):
        small = line.lower()
        return (small.partition(b" ")[0], small), 1

    expected = Counter(mapper(line)[0] for line in LINES)
    assert dict(ff.mapreduce(mapper, ff.by_key(ff.sum), LINES, on=ff.cpu(1))) == expected


def test_keys_wait_only_if_what_they_feed_cannot_fail(lines):
    def mapper(line):
        for word in line.split():
            yield word, 1 << 60

    assert "look_up" in ff.Job(mapper, ff.by_key(ff.count)).explain(lines, on="cpu")
    checked = ff.Job(mapper, ff.by_key(ff.reducer(lambda a, b: a + b, 0)))
    counts = Counter()
    first = next(n for n, line in enumerate(LINES) if counts.update(line.split()) or 8 in counts.values())
    with pytest.raises(OverflowError) as caught:
        checked(lines, on=ff.cpu(1))
    assert f"line {first + 1}" in "".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
