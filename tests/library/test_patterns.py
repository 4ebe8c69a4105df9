import pickle
import random

import numpy as np
import pytest
from windows import collect_over_windows

import fanfold as ff


def find(window, patterns):
    for index in patterns.at(window):
        yield index, len(window)


def by_definition(data, texts, width):
    by_length = sorted(enumerate(texts), key=lambda pair: len(pair[1]))
    windows = [data[at : at + width] for at in range(len(data))]
    return [
        (index, len(window)) for window in windows for index, text in by_length if window.startswith(text)
    ]


def search(data, texts, on, width=None):
    patterns = ff.patterns(texts)
    return collect_over_windows(find, data, width or patterns.longest, patterns, on)


@pytest.mark.parametrize(
    ("alphabet", "count", "lengths"),
    [
        (b"ab", 12, range(1, 5)),
        (bytes(range(256)), 32, range(1, 9)),
        (b"ab\0", 300, range(1, 20)),
        (b"acgt", 100, range(8, 12)),
        (bytes(range(256)), 400, [2] + [3] * 10 + [9] * 20),
        (b"a", 150, range(1, 140)),
    ],
    ids=["duplicates", "sieved", "nested", "long", "a few short", "many lengths"],
)
def test_matches_are_those_of_startswith(compiled, alphabet, count, lengths):
    rng = random.Random(count)
    data = bytes(rng.choices(alphabet, k=150 if len(alphabet) == 1 else 400))
    sources = data, bytes(rng.choices(alphabet, k=400))
    texts = [rng.choice(sources)[rng.randrange(len(data)) :][: rng.choice(lengths)] for _ in range(count)]
    expected = by_definition(data, texts, max(map(len, texts)))
    assert len(expected) > 10
    assert search(data, texts, compiled) == expected
    patterns = ff.patterns(texts)
    assert [
        row for at in range(len(data)) for row in find(data[at:][: patterns.longest], patterns)
    ] == expected


def test_many_patterns_with_one_prefix_over_many_pages():
    rng = random.Random(0)
    texts = [b"https://www.%d/" % number for number in range(5000)]
    chosen = [rng.randrange(10_000) for _ in range(2000)]
    data = b"".join(b"https://www.%d/" % number for number in chosen)
    assert [index for index, _ in search(data, texts, "cpu")] == [each for each in chosen if each < 5000]


def test_nothing_matches_past_the_end_of_a_window(compiled):
    texts = [b"za", b"z", b"za1", b"zzz"]  # the padding starts with a1
    assert search(b"zzz", texts, compiled, width=2) == by_definition(b"zzz", texts, 2)


def test_counting_by_pattern_in_a_file(on, tmp_path):
    (tmp_path / "text").write_text("ushers, où she hers", "utf-8")
    patterns = ff.patterns(["he", "she", "his", "hers", "ù"])

    def mapper(window):
        for index in patterns.at(window):
            yield patterns[index], len(patterns)

    counts = ff.mapreduce(mapper, ff.by_key(ff.sum), ff.text(tmp_path / "text", patterns.longest), on=on)
    assert dict(counts) == {"he": 15, "she": 10, "hers": 10, "ù": 5}


def test_yield_from_and_a_constant_window(compiled):
    def mapper(i, patterns):
        yield from patterns.at("abc")

    params = {"patterns": ff.patterns(["abc", "b", "a"])}
    assert np.array_equal(ff.mapreduce(mapper, ff.collect, range(1), params=params, on=compiled), [2, 0])


def test_other_patterns_need_no_new_code(monkeypatch):
    assert search(b"abcd", [b"bc"], "cpu") == [(0, 2)]
    monkeypatch.setattr("fanfold.planning.translations.translate", None)
    assert search(b"abcd", [b"xy", b"cd", b"ab"], "cpu") == [(2, 2), (1, 2)]


def test_patterns_are_a_picklable_sequence():
    patterns = pickle.loads(pickle.dumps(ff.patterns(text for text in ("né", b"x"))))
    assert (list(patterns), patterns.longest, list(patterns.at("née"))) == (["né", b"x"], 3, [0])


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a", ""], "pattern 1 is empty"),
        ([], "at least one"),
        ("abc", "not one str"),
        ([b"a", 5], "pattern 1 must be bytes or str"),
        (["\ud800"], "not valid Unicode"),
    ],
)
def test_bad_patterns(texts, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.patterns(texts)


def test_windows_run_in_lanes():
    job = ff.Job(lambda window, patterns: sum(patterns.at(window)), ff.sum)
    assert "in gangs of 1:" not in job.explain(ff.text(b"abc", 2), params={"patterns": ff.patterns(["ab"])})
