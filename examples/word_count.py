"""Word count: how often each word appears in text files. Give it paths or globs, or it makes up a text."""

import collections
import sys
import tempfile
from pathlib import Path

import numpy as np

import fanfold as ff


def words(line):
    for word in line.split():
        yield word, 1


count_words = ff.Job(words, ff.by_key(ff.sum))
most_common = ff.Job(lambda word, count: (count, word), ff.top(5))


def write_text(path, lines, vocabulary=50_000):
    """Lines of twelve made-up words, whose frequencies follow Zipf's law as English does."""
    rng = np.random.default_rng(1)
    lengths = np.clip(np.log2(np.arange(vocabulary) + 2) / 2 + rng.integers(0, 4, vocabulary), 1, None)
    spellings = [rng.integers(97, 123, int(length), np.uint8).tobytes() for length in lengths]
    odds = 1 / np.arange(1, vocabulary + 1)
    choices = rng.choice(vocabulary, (lines, 12), p=odds / odds.sum())
    with open(path, "wb") as file:
        file.writelines(b" ".join(line) + b"\n" for line in np.array(spellings, object)[choices])


def report(paths):
    counts = count_words(ff.lines(paths))
    print(f"{len(counts):,} distinct words. The most common:")
    for count, word in most_common(counts):
        print(f"{count:12,} {word.decode(errors='replace')}")
    return counts


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text.txt")
        write_text(path, lines=20_000)
        assert report(path) == collections.Counter(path.read_bytes().split())


if __name__ == "__main__":
    report(sys.argv[1:]) if sys.argv[1:] else main()
