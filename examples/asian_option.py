"""The price of an Asian call, which pays on a path's average. No formula gives it, so NumPy checks it."""

import math

import numpy as np

import fanfold as ff

OPTION = {"spot": 100.0, "strike": 100.0, "rate": 0.05, "volatility": 0.2, "years": 1.0, "steps": 64}


def payoff(rng, *, spot, strike, rate, volatility, years, steps):
    drift = (rate - volatility**2 / 2) * years / steps
    spread = volatility * math.sqrt(years / steps)
    level = np.float32(spot)
    total = 0
    for _ in range(steps):
        level *= np.exp(rng.normal(drift, spread, dtype=np.float32))
        total += level
    return math.exp(-rate * years) * max(total / steps - strike, 0)


price = ff.Job(payoff, ff.stats)


def numpy_payoffs(paths, spot, strike, rate, volatility, years, steps):
    motion = np.random.default_rng(1).normal(0, math.sqrt(years / steps), (paths, steps)).cumsum(axis=1)
    times = np.linspace(years / steps, years, steps)
    levels = spot * np.exp((rate - volatility**2 / 2) * times + volatility * motion)
    return math.exp(-rate * years) * np.maximum(levels.mean(axis=1) - strike, 0)


def main(paths=2**20, numpy_paths=2**17):
    result = price(ff.trials(paths, seed=1), params=OPTION)
    check = numpy_payoffs(numpy_paths, **OPTION)
    check_error = check.std() / math.sqrt(numpy_paths)

    print(f"Asian call option from {paths:,} paths: {result.mean:.3f} +/- {result.stderr:.3f}")
    print(f"NumPy, from {numpy_paths:,} paths: {check.mean():.3f} +/- {check_error:.3f}")
    np.testing.assert_allclose(result.mean, check.mean(), atol=4 * math.hypot(result.stderr, check_error))


if __name__ == "__main__":
    main()
