"""The log-likelihood of a logistic regression over a table, as an optimiser would ask for it."""

import math

import numpy as np
import pyarrow as pa

import fanfold as ff

WEIGHTS = np.array([-1.5, -0.02, -0.3, 2.0])


def log_chance(row, *, weights):
    odds = weights[0] + weights[1] * row.age + weights[2] * row.income + weights[3] * row.debt
    return -math.log1p(math.exp(-odds if row.defaulted else odds))


log_likelihood = ff.Job(log_chance, ff.sum)


def loans(count):
    rng = np.random.default_rng(1)
    age, income, debt = rng.integers(18, 80, count), rng.lognormal(1, 0.5, count), rng.random(count)
    odds = WEIGHTS[0] + WEIGHTS[1] * age + WEIGHTS[2] * income + WEIGHTS[3] * debt
    defaulted = rng.logistic(size=count) < odds
    return pa.table({"age": age, "income": income, "debt": debt, "defaulted": defaulted})


def main(count=200_000):
    table = loans(count)
    age, income, debt, defaulted = (column.to_numpy() for column in table.columns)
    for weights in (WEIGHTS, WEIGHTS / 2):
        result = log_likelihood(ff.table(table), params={"weights": weights})
        odds = weights[0] + weights[1:] @ [age, income, debt]
        print(f"Log-likelihood of {count:,} loans with weights {weights}: {result:,.3f}")
        np.testing.assert_allclose(result, (defaulted * odds - np.logaddexp(0, odds)).sum(), rtol=1e-12)


if __name__ == "__main__":
    main()
