"""A call on a basket of correlated shares, with each share's delta and vega, to a given standard error."""

import numpy as np

import fanfold as ff

STRIKE, RATE, YEARS = 100.0, 0.03, 1.0
WEIGHTS = np.array([0.5, 0.3, 0.2])
MIXING = np.linalg.cholesky([[1.0, 0.5, 0.2], [0.5, 1.0, 0.4], [0.2, 0.4, 1.0]])
MARKET = {"spots": np.array([100.0, 95.0, 110.0]), "vols": np.array([0.2, 0.25, 0.3])}


def payoff(rng, *, spots, vols):
    """The Greeks are derivatives along the path, so one simulation gives them all."""
    shocks = MIXING @ rng.standard_normal(len(spots)) * np.sqrt(YEARS)
    holdings = WEIGHTS * spots * np.exp((RATE - vols**2 / 2) * YEARS + vols * shocks)
    discount = np.exp(-RATE * YEARS) * (holdings.sum() > STRIKE)
    return {
        "price": discount * max(holdings.sum() - STRIKE, 0),
        "delta": discount * holdings / spots,
        "vega": discount * holdings * (shocks - vols * YEARS),
    }


value = ff.Job(payoff, ff.stats)


def price_by_quadrature(spots, vols):
    nodes, masses = np.polynomial.hermite_e.hermegauss(50)
    grid = np.indices((len(nodes),) * len(spots)).reshape(len(spots), -1).T
    ends = spots * np.exp((RATE - vols**2 / 2) * YEARS + vols * np.sqrt(YEARS) * (nodes[grid] @ MIXING.T))
    chances = (masses[grid] / masses.sum()).prod(axis=1)
    return np.exp(-RATE * YEARS) * chances @ np.maximum(ends @ WEIGHTS - STRIKE, 0)


def slopes(name, step):
    def price(change):
        return price_by_quadrature(**{**MARKET, name: MARKET[name] + change})

    return [(price(bump) - price(-bump)) / (2 * step) for bump in np.eye(len(WEIGHTS)) * step]


def main(error=0.02):
    result = value.run(ff.trials(seed=1), params=MARKET, until=lambda stats: stats["price"].stderr < error)
    print(result)
    known = {
        "price": price_by_quadrature(**MARKET),
        "delta": slopes("spots", 2),
        "vega": slopes("vols", 0.01),
    }
    for name, expected in known.items():
        assert np.all(abs(result.value[name].mean - expected) < 4 * result.value[name].stderr), name


if __name__ == "__main__":
    main()
