"""Measure the error of ff.math in units in the last place, and print the table of docs/math.md."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import scipy.special

import fanfold as ff
import fanfold.math

BOUNDS = {np.float32: 2, np.float64: 1}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
CHECKED = 1000  # of each region's samples: this many as they come, and this many of the worst


# A region draws `count` numbers: region(rng, real, count).


def anywhere(rng, real, count):
    """Every finite float alike, so every binade too."""
    word = np.dtype(real).str.replace("f", "u")
    bits = rng.integers(0, real(np.inf).view(word), count, word)
    return bits.view(real) * rng.choice(np.array([-1, 1], real), count)


def positive(rng, real, count):
    return abs(anywhere(rng, real, count))


def subnormal(rng, real, count):
    return np.finfo(real).smallest_normal * 2.0 ** rng.uniform(-np.finfo(real).nmant, 2, count)


def between(low, high):
    return lambda rng, real, count: rng.uniform(low, high, count)


def magnitudes(low, high):
    """2**low to 2**high, evenly in the exponent."""
    return lambda rng, real, count: 2.0 ** rng.uniform(low, high, count)


def near(centre):
    """At every distance from the centre, from 1 down to below the precision, on both sides."""

    def region(rng, real, count):
        distance = 2.0 ** rng.uniform(-np.finfo(real).nmant - 6, 0, count)
        return centre + distance * rng.choice([-1, 1], count)

    return region


def exponents(factor):
    """factor * e for every exponent e of the type, subnormal ones included."""

    def region(rng, real, count):
        info = np.finfo(real)
        return factor * rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, count)

    return region


def quarter_turns(rng, real, count):
    """The floats nearest to multiples of pi / 2, where argument reduction cancels."""
    return np.rint(2.0 ** rng.uniform(0, np.finfo(real).nmant, count)) * (np.pi / 2)


def erfc_tail(rng, real, count):
    return np.sqrt(abs(exponents(np.log(2))(rng, real, count)))


def around(*centres):
    return lambda rng, real, count: near(rng.choice(centres, count))(rng, real, count)


def normal_tails(rng, real, count):
    return np.sqrt(2) * erfc_tail(rng, real, count) * rng.choice([-1, 1], count)


def cancelling(rng, real, count):
    """Logarithms of probabilities that add up to nearly 1."""
    p = magnitudes(-60, -1)(rng, real, count)
    return np.log(p), np.log1p(-p) * near(1)(rng, real, count)


def pairs(first, second):
    return lambda rng, real, count: (first(rng, real, count), second(rng, real, count))


def comparable(region):
    """Pairs of like size."""

    def pair(rng, real, count):
        x = region(rng, real, count)
        return x, x * rng.uniform(-3, 3, count)

    return pair


def powers_of(bases):
    """Pairs whose powers cover the range of the type, where errors in the logarithm are magnified most."""

    def pair(rng, real, count):
        x = bases(rng, real, count).astype(real)
        return x, exponents(1)(rng, real, count) / np.log2(x, dtype=float)

    return pair


def whole(rng, real, count):
    return rng.integers(-30, 31, count)


@dataclass(frozen=True)
class Case:
    exact: Callable  # in mpmath
    quick: Callable  # on arrays of a wider type, to find the worst samples
    regions: tuple
    # Where terms cancel, errors are in the last place of a number of this size, if the result is smaller.
    least: Callable = lambda *arguments: 0.0

    def error(self, arguments, result):
        return error(self.exact, arguments, result, float(self.least(*arguments)))


def exact_erfc(x):
    return mp.erfc(max(min(x, 40), -40))


def exact_lgamma(x):
    return mp.inf if x <= 0 and x == int(x) else mp.loggamma(x).real


def exact_log_ndtr(x):
    if x < -1e9:
        return -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi))
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-min(x, 50)))


def exact_ndtri(p):
    if not 0 < p < 1:
        return mp.nan if p != 1 else mp.inf
    x = mp.mpf(scipy.special.ndtri(float(p)))
    return x - (mp.ncdf(x) - p) / mp.npdf(x)  # a Newton step, which doubles the digits


def exact_logaddexp(x, y):
    return max(x, y) + mp.log1p(mp.exp(max(-abs(x - y), -2000)))


def exact_pow(x, y):
    return mp.power(x, y) if x > 0 or y == int(y) else mp.nan


SMALL = (anywhere, subnormal, near(0), between(-1, 1), between(-4, 4))
EXPONENTIAL = (*SMALL, between(-45, 45), exponents(np.log(2)))
LOGARITHMIC = (positive, subnormal, near(1), between(0.5, 2), between(0, 20))
CIRCULAR = (*SMALL, between(-100, 100), magnitudes(0, 60), quarter_turns)
UP_TO_ONE = (subnormal, near(0), between(-1, 1), between(0.45, 0.6), near(1), near(-1))
PLANE = (
    pairs(anywhere, anywhere),
    pairs(subnormal, magnitudes(-60, 2)),
    pairs(between(-1, 1), between(-1, 1)),
    comparable(anywhere),
    comparable(subnormal),
)
POWERS = (
    pairs(positive, anywhere),
    pairs(between(0, 4), between(-4, 4)),
    pairs(between(-10, 10), whole),
    *(powers_of(bases) for bases in (positive, subnormal, near(1), between(0.5, 2))),
)

CASES = {
    "exp": Case(mp.exp, np.exp, EXPONENTIAL),
    "exp2": Case(lambda x: mp.exp(x * mp.ln2), np.exp2, (*SMALL, exponents(1))),
    "expm1": Case(mp.expm1, np.expm1, EXPONENTIAL),
    "log": Case(mp.log, np.log, LOGARITHMIC),
    "log2": Case(lambda x: mp.log(x, 2), np.log2, LOGARITHMIC),
    "log10": Case(mp.log10, np.log10, LOGARITHMIC),
    "log1p": Case(mp.log1p, np.log1p, (*LOGARITHMIC, near(0), near(-1), between(-1, 1))),
    "pow": Case(exact_pow, np.power, POWERS),
    "sqrt": Case(mp.sqrt, np.sqrt, LOGARITHMIC),
    "rsqrt": Case(lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x), LOGARITHMIC),
    "cbrt": Case(lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, SMALL),
    "hypot": Case(mp.hypot, np.hypot, PLANE),
    "sin": Case(mp.sin, np.sin, CIRCULAR),
    "cos": Case(mp.cos, np.cos, CIRCULAR),
    "tan": Case(mp.tan, np.tan, CIRCULAR),
    "asin": Case(mp.asin, np.arcsin, UP_TO_ONE),
    "acos": Case(mp.acos, np.arccos, UP_TO_ONE),
    "atan": Case(mp.atan, np.arctan, (*SMALL, magnitudes(0, 60))),
    "atan2": Case(mp.atan2, np.arctan2, PLANE),
    "sinh": Case(mp.sinh, np.sinh, EXPONENTIAL),
    "cosh": Case(mp.cosh, np.cosh, EXPONENTIAL),
    "tanh": Case(mp.tanh, np.tanh, (*SMALL, between(-25, 25))),
    "asinh": Case(mp.asinh, np.arcsinh, (*SMALL, magnitudes(0, 60))),
    "acosh": Case(mp.acosh, np.arccosh, (positive, near(1), between(1, 2), magnitudes(0, 60))),
    "atanh": Case(mp.atanh, np.arctanh, UP_TO_ONE),
    "erf": Case(mp.erf, scipy.special.erf, (*SMALL, between(0.9, 1.5), between(-7, 7))),
    "erfc": Case(exact_erfc, scipy.special.erfc, (*SMALL, between(-7, 7), erfc_tail)),
    "lgamma": Case(
        exact_lgamma,
        scipy.special.gammaln,
        (*SMALL, between(0, 3), between(2.5, 20), between(-20, 0), around(1, 2, *range(-18, 0))),
        least=lambda x: 1.0 * ((x < -2) & (x > -20)),
    ),
    "logaddexp": Case(
        exact_logaddexp,
        np.logaddexp,
        (*PLANE, pairs(between(-9, 9), between(-9, 9)), pairs(near(0), exponents(np.log(2))), cancelling),
        least=lambda x, y: abs(np.maximum(x, y)),
    ),
    "ndtr": Case(lambda x: exact_erfc(-x / mp.sqrt(2)) / 2, scipy.special.ndtr, (*SMALL, normal_tails)),
    "log_ndtr": Case(exact_log_ndtr, scipy.special.log_ndtr, (*SMALL, normal_tails, between(-500, 9))),
    "ndtri": Case(
        exact_ndtri,
        scipy.special.ndtri,
        (between(0, 1), between(0, 0.002), magnitudes(-140, 0), positive, subnormal, near(0.5), near(1)),
    ),
}
# The others work on |x| or have no negative domain, so half of a sweep is enough for them.
TWO_SIDED = {"exp", "exp2", "expm1", "log1p", "acos", "erfc", "lgamma", "ndtr", "log_ndtr"}


def draw(region, real, count, seed=0):
    """One array for each argument, all finite and not zero."""
    with np.errstate(all="ignore"):
        columns = np.atleast_2d(region(np.random.default_rng(seed), real, count)).astype(real)
    return tuple(columns[:, (np.isfinite(columns) & (columns != 0)).all(axis=0)])


@mp.workprec(120)
def error(exact, arguments, result, least=0.0):
    """|result - truth| in units of the last place of the truth, or of `least` if that is larger."""
    info = np.finfo(result)
    truth = exact(*(mp.mpf(float(x)) for x in arguments))
    if isinstance(truth, mp.mpc) or mp.isnan(truth):
        return 0.0 if np.isnan(result) else np.inf
    if np.isnan(result):
        return np.inf
    # An infinity stands for the power of two after the largest float.
    top = mp.ldexp(1, info.maxexp)
    truth, result = (max(min(x, top), -top) for x in (truth, mp.mpf(float(result))))
    exponent = mp.frexp(max(abs(truth), least))[1] - 1 if truth or least else info.minexp
    exponent = min(max(exponent, info.minexp), info.maxexp - 1)
    return float(mp.ldexp(abs(result - truth), info.nmant - exponent))


def suspects(case, arguments, results):
    """The indexes of the results that are furthest from NumPy's in a wider type, if it has one."""
    info, wider = np.finfo(results.dtype), WIDER[results.dtype.type]
    with np.errstate(all="ignore"):
        try:
            truth = case.quick(*(column.astype(wider) for column in arguments))
        except TypeError:  # SciPy has no long double
            return range(min(20 * CHECKED, len(results)))
        size = np.maximum(abs(truth), case.least(*arguments))
        unit = np.ldexp(wider(1), np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant)
        errors = abs(results - truth) / unit
        agreed = (truth.astype(results.dtype) == results) | (np.isnan(truth) & np.isnan(results))
    return np.argsort(np.where(agreed, np.where(np.isfinite(errors), errors, 0), errors))[-CHECKED:]


def compiled(function, *arguments):
    return ff.mapreduce(function, ff.collect, *arguments, on="cpu")


def sampled_error(name, real, count):
    """The largest error found, and its arguments."""
    case, found = CASES[name], []
    for seed, region in enumerate(case.regions):
        arguments = draw(region, real, count, seed)
        results = compiled(getattr(ff.math, name), *arguments)
        for i in {*range(min(CHECKED, len(results))), *suspects(case, arguments, results)}:
            point = [column[i] for column in arguments]
            found.append((case.error(point, results[i]), [float(x) for x in point]))
    return max(found)


def exhaustive_error(name):
    """The largest error over every float32, against the float64 function."""
    function, least = getattr(ff.math, name), CASES[name].least

    def error_at(bits):
        x = np.uint32(bits).view(np.float32)
        result, truth = np.float64(function(x)), function(np.float64(x))
        if np.isnan(result) or np.isnan(truth):
            return 0.0 if np.isnan(result) and np.isnan(truth) else np.inf
        result, truth = min(max(result, -(2.0**128)), 2.0**128), min(max(truth, -(2.0**128)), 2.0**128)
        binade = (max(abs(truth), least(np.float64(x))).view(np.uint64) & (0x7FF << 52)).view(np.float64)
        return abs(result - truth) * 2.0**23 / min(max(binade, 2.0**-126), 2.0**127)

    patterns = range(2**32 if name in TWO_SIDED else 2**31)
    worst, bits = ff.mapreduce(error_at, (ff.max, ff.argmax), patterns, on="cpu")
    return worst, [float(np.uint32(bits).view(np.float32))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="functions (default: all)")
    parser.add_argument("--samples", type=int, default=500_000, help="for each region")
    parser.add_argument("--exhaustive", action="store_true", help="try every float32 in unary functions")
    parser.add_argument("--where", action="store_true", help="show the worst arguments")
    options = parser.parse_args()
    within_bounds = True
    print("| Function | float32 | float64 |\n|---|---|---|")
    for name in options.names:
        cells = []
        for real, bound in BOUNDS.items():
            worst, point = sampled_error(name, real, options.samples)
            if options.exhaustive and real is np.float32 and len(point) == 1:
                worst, point = max((worst, point), exhaustive_error(name))
            within_bounds &= worst <= bound
            cells.append(f"{np.ceil(100 * worst) / 100:.2f}" + (f" at {point}" if options.where else ""))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    raise SystemExit(0 if within_bounds else "An error is beyond its bound.")


if __name__ == "__main__":
    main()
