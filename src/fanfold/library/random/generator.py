"""What a mapper receives from `ff.trials`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fanfold.compiler.intrinsics import static
from fanfold.library.math import exp
from fanfold.library.random import choices, correlated, counts, floats, gammas
from fanfold.library.random.blocks import split
from fanfold.library.random.integers import INTEGER_TYPES, integer
from fanfold.library.random.sampling import Size, sample
from fanfold.library.random.streams import STREAMS, Stream


class Generator:
    """One trial's random numbers, with the methods of `numpy.random.Generator`.

    A draw is a Python number, a NumPy scalar when `dtype` is given, or an array when `size` is given or a
    parameter is an array. An array holds what single draws would give, in C order.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._normals32 = floats.Normals(np.float32)
        self._normals64 = floats.Normals(np.float64)

    def random(self, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Uniform in [0, 1)."""
        real = _float_type(dtype)
        return sample(lambda: floats.unit(self._stream, real), (), size, real, dtype is None)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Any:
        """Uniform from low to high. As in NumPy, rounding can give high itself."""
        real = _float_type(dtype)

        def draw(low: Any, high: Any) -> Any:
            width = real(high) - real(low)
            if not np.isfinite(width):
                raise OverflowError("high - low range exceeds valid bounds")
            if width < 0:
                raise ValueError("high - low < 0")
            return real(low) + width * floats.unit(self._stream, real)

        return sample(draw, (low, high), size, real, dtype is None)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Any:
        """Uniform from low up to high, or from 0 up to low. `endpoint` includes the upper bound."""
        cls = np.int64 if dtype is None else np.dtype(dtype).type
        if cls not in INTEGER_TYPES:
            raise TypeError(f"Unsupported dtype {np.dtype(dtype).name}: use an integer type or bool")

        def draw(low: Any, high: Any) -> Any:
            return integer(self._stream, cls, low, high, endpoint)

        return sample(draw, (0, low) if high is None else (low, high), size, cls, dtype is None)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Normal, with mean 0 and standard deviation 1."""
        real = _float_type(dtype)
        return sample(lambda: self._normal(real), (), size, real, dtype is None)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Any:
        """Normal, with mean `loc` and standard deviation `scale`."""
        real = _float_type(dtype)

        def draw(loc: Any, scale: Any) -> Any:
            return real(loc) + _not_negative(real(scale), "scale") * self._normal(real)

        return sample(draw, (loc, scale), size, real, dtype is None)

    def standard_exponential(self, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Exponential, with mean 1."""
        real = _float_type(dtype)
        return sample(lambda: floats.exponential(self._stream, real), (), size, real, dtype is None)

    def exponential(self, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Exponential, with mean `scale`."""
        real = _float_type(dtype)

        def draw(scale: Any) -> Any:
            return _not_negative(real(scale), "scale") * floats.exponential(self._stream, real)

        return sample(draw, (scale,), size, real, dtype is None)

    def lognormal(
        self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Any:
        """The exponential of a normal with this mean and standard deviation."""
        real = _float_type(dtype)

        def draw(mean: Any, sigma: Any) -> Any:
            return exp(real(mean) + _not_negative(real(sigma), "sigma") * self._normal(real))

        return sample(draw, (mean, sigma), size, real, dtype is None)

    def multivariate_normal(self, mean: Any, cov: Any, size: Size = None) -> Any:
        """Normal vectors, along the last axis. `cov` may be singular."""
        return correlated.multivariate_normal(self.standard_normal, mean, cov, size)

    def standard_gamma(self, shape: Any, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Gamma, with scale 1."""
        return self.gamma(shape, 1.0, size, dtype)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Gamma, with mean `shape * scale`."""
        real = _float_type(dtype)

        def draw(shape: Any, scale: Any) -> Any:
            shape, scale = _not_negative(real(shape), "shape"), _not_negative(real(scale), "scale")
            return scale * gammas.gamma(self._stream, shape)

        return sample(draw, (shape, scale), size, real, dtype is None)

    def beta(self, a: Any, b: Any, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Beta, with mean `a / (a + b)`."""
        real = _float_type(dtype)

        def draw(a: Any, b: Any) -> Any:
            return gammas.beta(self._stream, _positive(real(a), "a"), _positive(real(b), "b"))

        return sample(draw, (a, b), size, real, dtype is None)

    def chisquare(self, df: Any, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Chi-squared, with `df` degrees of freedom."""
        real = _float_type(dtype)
        return sample(lambda df: self._chisquare(real(df)), (df,), size, real, dtype is None)

    def standard_t(self, df: Any, size: Size = None, dtype: DTypeLike | None = None) -> Any:
        """Student's t, with `df` degrees of freedom."""
        real = _float_type(dtype)

        def draw(df: Any) -> Any:
            return self._normal(real) / np.sqrt(self._chisquare(real(df)) / real(df))

        return sample(draw, (df,), size, real, dtype is None)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        """Poisson, with mean `lam`."""
        return sample(lambda lam: counts.poisson(self._stream, lam), (lam,), size, np.int64, True)

    def binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        """How many of `n` tries succeed, if each does with probability `p`."""
        return sample(lambda n, p: counts.binomial(self._stream, n, p), (n, p), size, np.int64, True)

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Items of `a`, or integers below it, with probabilities `p`. Their order is always random."""
        _require_first(axis)
        return choices.choice(self._stream, a, size, replace, p)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put the items of a list or array in random order."""
        _require_first(axis)
        choices.shuffle(self._stream, x)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A new array of the items of `x`, or of the integers below it, in random order."""
        items = np.arange(x) if isinstance(x, int | np.integer) else np.array(x)
        self.shuffle(items, axis)
        return items

    def _chisquare(self, df: Any) -> Any:
        return 2 * gammas.gamma(self._stream, _positive(df, "df") / 2)

    def _normal(self, real: type[Any]) -> Any:
        normals = self._normals32 if real is np.float32 else self._normals64
        return normals.draw(self._stream)


def new_generator(name: str, seed: np.uint64, index: int) -> Generator:
    """The generator of trial `index`, which is below 2**62."""
    return Generator(STREAMS[name](split(seed), np.uint64(np.int64(index))))


def _float_type(dtype: DTypeLike | None) -> type[Any]:
    real = np.float64 if dtype is None else np.dtype(dtype).type
    if real is not np.float32 and real is not np.float64:
        raise TypeError(f"Unsupported dtype {np.dtype(dtype).name}: use float32 or float64")
    return real


def _require_first(axis: int) -> None:
    if static(axis) != 0:
        raise ValueError("items are taken along axis 0 only: transpose the array")


def _not_negative(parameter: Any, name: str) -> Any:
    if parameter < 0:
        raise ValueError(f"{name} < 0")
    return parameter


def _positive(parameter: Any, name: str) -> Any:
    if parameter <= 0:
        raise ValueError(f"{name} <= 0")
    return parameter
