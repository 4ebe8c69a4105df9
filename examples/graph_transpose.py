"""Graph transposition: from each page's outgoing links, each page's incoming ones."""

import random
import tempfile
from pathlib import Path

import fanfold as ff


def reversed_links(line):
    source, _, targets = line.partition(b":")
    for target in targets.split():
        yield int(target), int(source)


transpose = ff.Job(reversed_links, ff.by_key(ff.collect))


def main(pages=10_000):
    rng = random.Random(1)
    links = {page: rng.sample(range(pages), rng.randrange(8)) for page in range(pages)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "links.txt")
        path.write_text("".join(f"{page}: {' '.join(map(str, out))}\n" for page, out in links.items()))
        incoming = transpose(ff.lines(path))
    page = next(iter(incoming))
    print(f"{len(incoming):,} pages are linked to; page {page} from {incoming[page]}")

    known = {}
    for page, targets in links.items():
        for target in targets:
            known.setdefault(target, []).append(page)
    assert {page: list(sources) for page, sources in incoming.items()} == known


if __name__ == "__main__":
    main()
