"""One step of k-means: each centre moves to the mean of the points that are nearest to it."""

import numpy as np

import fanfold as ff

CLUSTERS = 16
DIMENSIONS = 4


def assign(point, *, centres):
    distances = ((centres - point) ** 2).sum(axis=1)
    return distances.argmin(), point


step = ff.Job(assign, ff.by_key(ff.mean, keys=CLUSTERS))


def main(count=200_000):
    points = np.random.default_rng(1).standard_normal((count, DIMENSIONS), dtype=np.float32)
    centres = points[:CLUSTERS]
    moved = step(points, params={"centres": centres})

    labels = ((centres - points[:, np.newaxis]) ** 2).sum(axis=2).argmin(axis=1)
    known = [points[labels == label].mean(axis=0, dtype=np.float64) for label in range(CLUSTERS)]
    print(f"A k-means step over {count:,} points moves the first centre from {centres[0]} to {moved[0]}")
    np.testing.assert_allclose(moved, known, atol=1e-12)


if __name__ == "__main__":
    main()
