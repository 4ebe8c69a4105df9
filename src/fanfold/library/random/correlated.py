"""Normal vectors with a given covariance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import at, once_per_call, static, tabulate
from fanfold.library.random.sampling import Size, shape_of

# Both are shares of a variance. The second is above the root of the first, which bounds what is ignored.
_NO_VARIANCE = 2.0**-40
_TOLERANCE = 2.0**-19


def multivariate_normal(standard_normal: Callable[[int], Any], mean: Any, cov: Any, size: Size) -> Any:
    mean, cov = np.asarray(mean), np.asarray(cov)
    if mean.ndim != 1:
        raise ValueError("mean must be 1 dimensional")
    if cov.ndim != 2 or static(cov.shape[0]) != static(cov.shape[1]):
        raise ValueError("cov must be 2 dimensional and square")
    length = static(len(mean))
    if length != static(len(cov)) or length == 0:
        raise ValueError("mean and cov must have same length, of at least 1")
    factor = once_per_call(_cholesky, cov)
    factor = _cholesky(cov) if factor is None else factor
    if np.isnan(factor[0, 0]):
        raise ValueError("covariance is not symmetric positive-semidefinite")

    def draw() -> Any:
        normals = standard_normal(length)

        def component(row: int) -> Any:
            total = np.float64(at(mean, row))
            for column in range(row + 1):
                total += at(at(factor, row), column) * at(normals, column)
            return total

        return tabulate((length,), component)

    if size is None:
        return draw()
    vectors = np.zeros((*shape_of((), size), length))
    for vector in vectors.reshape(-1, length):
        vector[:] = draw()
    return vectors


@np.errstate(all="ignore")
def _cholesky(cov: Any) -> Any:
    """The lower factor, starting with NaN if there is none. Above the diagonal is rounding error."""
    rest = cov.astype(np.float64)
    factor = np.zeros_like(rest)
    deviations = np.sqrt(np.array([rest[i, i] for i in range(len(rest))]))
    for column in range(len(rest)):
        pivot = rest[column, column]
        if pivot > _NO_VARIANCE * cov[column, column]:  # else the earlier variables determine this one
            shares = rest[:, column] / np.sqrt(pivot)
            factor[:, column] = shares
            rest -= np.outer(shares, shares)
    if not np.all(abs(rest) <= _TOLERANCE * np.outer(deviations, deviations)):
        factor[0, 0] = np.nan
    return factor
