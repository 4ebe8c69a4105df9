"""An inverted index: for each word, the documents that hold it.

A line is a document's number, a tab and its text.
"""

import random
import tempfile
from pathlib import Path

import numpy as np

import fanfold as ff


def postings(line):
    document, _, text = line.partition("\t")
    for word in text.lower().split():
        yield word.strip(".,!?"), int(document)


def distinct(word, documents):
    return np.unique(documents).tolist()


index_of = ff.Job(postings, ff.group(distinct))


def main():
    rng = random.Random(1)
    vocabulary = ["Map", "reduce,", "fold.", "Straße", "lane!", "ÉCOLE", *(f"term{n}" for n in range(500))]
    documents = [rng.choices(vocabulary, k=20) for _ in range(2_000)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "documents.tsv")
        path.write_text("".join(f"{n}\t{' '.join(words)}\n" for n, words in enumerate(documents)), "utf-8")
        index = index_of(ff.lines(path, encoding="utf-8"))
    print(f"{len(index):,} words. 'fold' is in documents {index['fold'][:5]} ...")

    known = {}
    for number, words in enumerate(documents):
        for word in {word.lower().strip(".,!?") for word in words}:
            known.setdefault(word, []).append(number)
    assert index == known


if __name__ == "__main__":
    main()
