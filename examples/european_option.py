"""The price of a European call by Monte Carlo, checked against the Black-Scholes formula."""

import math
from statistics import NormalDist

import numpy as np

import fanfold as ff

# Haug's Complete Guide to Option Pricing Formulas prices this call at 2.1334.
OPTION = {"spot": 60.0, "strike": 65.0, "rate": 0.08, "volatility": 0.3, "years": 0.25}


def payoff(rng, *, spot, strike, rate, volatility, years, dtype=np.float32):
    drift = (rate - volatility**2 / 2) * years
    final = spot * np.exp(rng.normal(drift, volatility * math.sqrt(years), dtype=dtype))
    return math.exp(-rate * years) * max(final - strike, 0)


price = ff.Job(payoff, ff.mean)


def black_scholes(spot, strike, rate, volatility, years):
    spread = volatility * math.sqrt(years)
    d = (math.log(spot / strike) + rate * years) / spread + spread / 2
    cdf = NormalDist().cdf
    return spot * cdf(d) - strike * math.exp(-rate * years) * cdf(d - spread)


def main(paths=2**26):
    run = price.run(ff.trials(paths, seed=1), params=OPTION)
    known = black_scholes(**OPTION)
    # A payoff varies less than the final price does, which bounds the standard error.
    error = OPTION["spot"] * math.sqrt(math.expm1(OPTION["volatility"] ** 2 * OPTION["years"]) / paths)

    print(f"European call option from {paths:,} float32 paths")
    print(f"  result        {run.value:.4f} +/- {error:.4f}")
    print(f"  known answer  {known:.4f} (Black-Scholes)")
    print(f"  rate          {run.report.rate / 1e6:,.0f} million paths/s")
    np.testing.assert_allclose(run.value, known, atol=2 * error)


if __name__ == "__main__":
    main()
