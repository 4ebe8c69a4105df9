"""A bootstrap: how far a sample's mean might be out, judged by resampling it with replacement."""

import math

import numpy as np

import fanfold as ff


def resampled_mean(rng, *, sample):
    total = 0.0
    for _ in range(len(sample)):
        total += sample[rng.integers(len(sample))]
    return total / len(sample)


resampled_means = ff.Job(resampled_mean, ff.collect)


def incomes(count):
    return np.random.default_rng(1).lognormal(10, 0.8, count)


def main(resamples=10_000, count=1000):
    sample = incomes(count)
    means = resampled_means(ff.trials(resamples, seed=1), params={"sample": sample})
    low, high = np.percentile(means, [2.5, 97.5])
    error = sample.std() / math.sqrt(count)  # what the means' spread tends to

    print(f"The mean of {count:,} incomes is {sample.mean():,.0f}; 95% interval {low:,.0f} to {high:,.0f}")
    print(f"Standard error from {resamples:,} resamples: {means.std():,.0f}; by formula: {error:,.0f}")
    np.testing.assert_allclose(means.mean(), sample.mean(), atol=4 * error / math.sqrt(resamples))
    np.testing.assert_allclose(means.std(), error, rtol=3 / math.sqrt(resamples))


if __name__ == "__main__":
    main()
