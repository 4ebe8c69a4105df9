"""PageRank over pages with arbitrary ids. Each step's keyed result is the next step's lookup table."""

import numpy as np

import fanfold as ff

DAMPING = 0.85


def share(source, target, *, inflow, degrees, floor):
    return target, (floor + DAMPING * inflow.get(source, 0.0)) / degrees[source]


count_links = ff.Job(lambda source: (source, 1), ff.by_key(ff.sum))
spread_rank = ff.Job(share, ff.by_key(ff.sum))


def pagerank(sources, targets, steps):
    """Every page must have a link out. The sums are exact, so the ranks do not depend on the links' order."""
    degrees = count_links(sources)
    floor = (1 - DAMPING) / len(degrees)
    inflow = dict.fromkeys(degrees, 1 / len(degrees))
    for _ in range(steps):
        inflow = spread_rank(sources, targets, params={"inflow": inflow, "degrees": degrees, "floor": floor})
    return {page: floor + DAMPING * inflow.get(page, 0.0) for page in degrees}


def main(pages=5_000, steps=20):
    rng = np.random.default_rng(1)
    ids = np.sort(rng.choice(10**12, pages, replace=False))
    sources = np.concatenate([np.arange(pages), rng.integers(0, pages, 9 * pages)])
    targets = (pages * rng.random(len(sources)) ** 3).astype(int)
    ranks = pagerank(ids[sources], ids[targets], steps)
    best = max(ranks, key=ranks.get)
    print(f"Of {pages:,} pages, {best} ranks highest, at {ranks[best]:.5f}")

    known, degrees = np.full(pages, 1 / pages), np.bincount(sources)
    for _ in range(steps):
        known = (1 - DAMPING) / pages + DAMPING * np.bincount(targets, (known / degrees)[sources], pages)
    np.testing.assert_allclose(list(ranks.values()), known, rtol=1e-10)


if __name__ == "__main__":
    main()
