"""Minimax polynomials whose coefficients are floats of a given type.

The fit is a linear program on a Chebyshev grid. Residuals are kept in mpmath, and each program solves
only for a correction, so its double precision is no limit. Coefficients are rounded from the lowest up,
and the rest are fitted again after each, to absorb its rounding error.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
from scipy.optimize import linprog

GRID_POINTS = 400


@dataclass(frozen=True)
class Fit:
    """Minimise max |weight(x) * (target(x) - p(x))| over low <= x <= high."""

    target: Callable
    weight: Callable
    low: float
    high: float
    terms: int
    split: int = 0  # this many leading coefficients get a second float, for twice the precision
    leading: tuple = ()  # the lowest coefficients, where they are given


@dataclass(frozen=True)
class Polynomial:
    coefficients: list  # lowest degree first
    tails: list  # the second floats of the split coefficients
    error: float


@mp.workprec(300)
def solve(fit, real):
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    grid = [middle + radius * mp.cospi((i + mp.mpf(0.5)) / GRID_POINTS) for i in range(GRID_POINTS)]
    weights = [fit.weight(x) for x in grid]
    basis = np.array([[w * x**k for k in range(fit.terms)] for x, w in zip(grid, weights, strict=True)])
    residual = np.array([w * fit.target(x) for x, w in zip(grid, weights, strict=True)])
    exact = np.array([mp.mpf(0)] * fit.terms)
    coefficients, tails = [], []
    for k in range(fit.terms):
        if k < len(fit.leading):
            exact[k] = mp.mpf(fit.leading[k])
            residual = residual - basis[:, k] * exact[k]
        else:
            for correct in (_least_squares, _least_squares, _least_maximum):
                correction = _correction(correct, basis[:, k:], residual)
                exact[k:] += correction
                residual = residual - basis[:, k:] @ correction
        coefficients.append(real(float(exact[k])))
        lost = exact[k] - float(coefficients[k])
        if k < fit.split:
            tails.append(real(float(lost)))
            lost -= float(tails[k])
        residual = residual + basis[:, k] * lost
    return Polynomial(coefficients, tails, float(max(abs(residual))))


def _correction(correct, basis, residual):
    scale = max(abs(residual))
    orthonormal, triangle = np.linalg.qr(basis.astype(float))
    solution = correct(orthonormal, (residual / scale).astype(float))
    return np.array([scale * c for c in np.linalg.solve(triangle, solution)])


def _least_squares(orthonormal, residual):
    return orthonormal.T @ residual


def _least_maximum(orthonormal, residual):
    """Minimise t subject to -t <= orthonormal @ c - residual <= t."""
    points, terms = orthonormal.shape
    bound = -np.ones((points, 1))
    constraints = np.block([[orthonormal, bound], [-orthonormal, bound]])
    limits = np.concatenate([residual, -residual])
    return linprog([0] * terms + [1], constraints, limits, bounds=(None, None)).x[:terms]
