"""Pi by Monte Carlo: a quarter circle covers pi / 4 of the unit square."""

import math

import numpy as np

import fanfold as ff


def in_circle(rng):
    x, y = rng.random(2, dtype=np.float32)
    return x * x + y * y < 1


count_hits = ff.Job(in_circle, ff.sum)


def main(trials=2**27):
    run = count_hits.run(ff.trials(trials, seed=1))
    estimate = 4 * run.value / trials
    error = math.sqrt(estimate * (4 - estimate) / trials)

    print(f"Monte Carlo pi from {trials:,} trials")
    print(f"  result        {estimate:.5f} +/- {error:.5f}")
    print(f"  known answer  {math.pi:.5f}")
    print(f"  rate          {run.report.rate / 1e6:,.0f} million trials/s")
    np.testing.assert_allclose(estimate, math.pi, atol=4 * error)


if __name__ == "__main__":
    main()
