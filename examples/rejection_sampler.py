"""Angles from the von Mises distribution, by rejection. A trial takes one try or dozens: five on average."""

import math

import numpy as np

import fanfold as ff

CONCENTRATION = 4.0


def von_mises(rng, *, concentration):
    while True:
        angle = rng.uniform(-math.pi, math.pi)
        if rng.random() < math.exp(concentration * (math.cos(angle) - 1)):
            return angle


draw_angles = ff.Job(von_mises, ff.collect)


def main(count=2**18):
    angles = draw_angles(ff.trials(count, seed=1), params={"concentration": CONCENTRATION})
    grid = np.linspace(-math.pi, math.pi, 10_001)
    known = np.average(grid**2, weights=np.exp(CONCENTRATION * np.cos(grid)))

    print(f"The variance of {count:,} angles is {angles.var():.4f}; by integration, {known:.4f}")
    np.testing.assert_allclose(angles.mean(), 0, atol=4 * math.sqrt(known / count))
    np.testing.assert_allclose(angles.var(), known, atol=4 * (angles**2).std() / math.sqrt(count))


if __name__ == "__main__":
    main()
