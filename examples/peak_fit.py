"""A peak over a flat background, fitted by maximum likelihood with SciPy.

The sum is exact, so the optimiser takes the same steps on every device and with any number of threads.
"""

import math

import numpy as np
from scipy import optimize, stats

import fanfold as ff

LOW, HIGH = 60.0, 120.0
TRUTH = np.array([91.19, 2.5, 0.6])


def surprise(mass, *, guess):
    centre, width, share = guess
    peak = math.exp(-0.5 * ((mass - centre) / width) ** 2) / (width * math.sqrt(2 * math.pi))
    return -math.log(share * peak + (1 - share) / (HIGH - LOW))


mean_surprise = ff.Job(surprise, ff.mean)


def main(count=50_000):
    rng = np.random.default_rng(1)
    masses = np.where(
        rng.random(count) < TRUTH[2], rng.normal(*TRUTH[:2], count), rng.uniform(LOW, HIGH, count)
    )
    held = ff.const(masses)  # so that a GPU or a rank is sent them once
    fit = optimize.minimize(
        lambda guess: mean_surprise(held, params={"guess": guess}),
        x0=[88, 4, 0.5],
        bounds=[(80, 100), (1, 5), (0.01, 0.99)],
    )
    centre, width, share = fit.x
    print(f"After {fit.nfev} jobs: a peak at {centre:.3f}, {width:.3f} wide, with {share:.1%} of the events")

    densities = share * stats.norm.pdf(masses, centre, width) + (1 - share) / (HIGH - LOW)
    assert fit.success and math.isclose(fit.fun, -np.log(densities).mean(), rel_tol=1e-12)
    np.testing.assert_allclose(fit.x, TRUTH, atol=0.06)


if __name__ == "__main__":
    main()
