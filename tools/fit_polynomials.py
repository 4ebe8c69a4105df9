"""Derive the polynomials and constants of ff.math, and write library/math/coefficients.py.

With --restricted, print those of library/math/restricted.py instead, which are frozen.
"""

import argparse
import re
import textwrap
from pathlib import Path

import mpmath as mp
import numpy as np
import scipy.special
from minimax import Fit, solve

OUTPUT = Path(__file__).parent.parent / "src/fanfold/library/math/coefficients.py"
TYPES = (np.float32, np.float64)

# Each reduced range has a margin for the rounding of the reduction itself.
HALF_LN_2 = 0.3467
EIGHTH_TURN = 0.795
LOG_LOW, LOG_HIGH = -0.2929, 0.4143
LOG_RATIO_SQUARED = 0.02944

HEADER = '''"""Polynomials, lowest degree first, and constants. tools/fit_polynomials.py writes this file.

A tuple in place of a number is that number as a sum of floats. The error after each type is that of the
polynomial in exact arithmetic, relative to the function that it serves.
"""

from typing import Any

import numpy as np

ByType = dict[type, tuple[Any, ...]]

# fmt: off
'''


def relative(function, low, high, terms, **options):
    return Fit(function, lambda x: 1 / function(x), low, high, terms, **options)


def of_square(function):
    return lambda z: function(mp.sqrt(z))


def odd_tail(function, high, terms):
    """function(x) = x + x**3 p(x**2)"""
    target, weight = (lambda x: (function(x) - x) / x**3), (lambda x: x**3 / function(x))
    return Fit(of_square(target), of_square(weight), 0, high**2, terms)


def even_tail(function, sign, high, terms):
    """function(x) = 1 + sign x**2 / 2 + x**4 p(x**2)"""
    target, weight = (lambda x: (function(x) - 1 - sign * x**2 / 2) / x**4), (lambda x: x**4 / function(x))
    return Fit(of_square(target), of_square(weight), 0, high**2, terms)


def expm1_tail(terms):
    target, weight = (lambda r: (mp.expm1(r) - r - r**2 / 2) / r**3), (lambda r: r**3 / mp.expm1(r))
    return Fit(target, weight, -HALF_LN_2, HALF_LN_2, terms)


def log_tail(real):
    if real is np.float32:
        return Fit(lambda f: (mp.log1p(f) - f) / f**2, lambda f: f * f / mp.log1p(f), LOG_LOW, LOG_HIGH, 8)
    target = of_square(lambda s: 2 * mp.atanh(s) / s - 2)
    return Fit(lambda z: target(z) / z, lambda z: z / 2, 0, LOG_RATIO_SQUARED, 7)


def log_of_ratio(base, terms, split):
    function = of_square(lambda s: 2 * mp.atanh(s) / s / mp.log(base))
    return relative(function, 0, LOG_RATIO_SQUARED, terms, split=split)


def erf_tail(real, high, terms):
    # The floor under the weight keeps the exponent sane where erfc is too small to matter.
    floor = 8 * float(np.finfo(real).eps)
    return Fit(lambda d: mp.log(8 * mp.erfc(1 + d), 2), lambda d: mp.erfc(1 + d) + floor, 0, high - 1, terms)


def scaled_erfc(centre, high, terms, split):
    def function(t):
        x = centre * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x * x) * (x + centre)

    return relative(function, -1, (high - centre) / (high + centre), terms, split=split)


def normal_tail(high, terms, split):
    """Beyond `high` it serves only log_ndtr, whose x**2 / 2 outweighs it."""

    def argument(t):
        return 5 * (1 + t) / (1 - t)

    def function(t):
        x = argument(t)
        return mp.ncdf(-x) * mp.exp(x * x / 2) * (x + 5)

    def weight(t):
        return 1 / function(t) / (1 if argument(t) < 1.1 * high else high**2 / 2)

    return Fit(function, weight, -1, 1, terms, split=split)


def stirling_rest(terms):
    def target(x):
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    return Fit(
        of_square(lambda r: target(1 / r)), of_square(lambda r: r / mp.loggamma(1 / r)), 0, 0.16, terms
    )


def normal_quantile(p):
    """Its size, for a p below 1/2."""
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x) / p), -scipy.special.ndtri_exp(float(mp.log(p))))


def middle_quantile(r):
    offset = mp.sqrt(-mp.expm1(-r - 3.125)) / 2
    return normal_quantile(0.5 - offset) / offset


def far_quantile(r):
    root = (r + 0.40625) ** -2
    return normal_quantile(mp.exp(-(root**2))) / root


def polynomials(real):
    """name: (what p stands for, its fit, or None if this type does without)"""
    single = real is np.float32

    def pick(for_single, for_double):
        return for_single if single else for_double

    def exp2(terms, split):
        return relative(lambda r: 2**r, -0.5001, 0.5001, terms, split=split, leading=(1,))

    return {
        "EXP": ("exp(r) = p(r)", relative(mp.exp, -HALF_LN_2, HALF_LN_2, pick(7, 12), leading=(1, 1))),
        "EXP2": ("2**r = p(r)", exp2(pick(7, 12), 0)),
        "EXP2_WIDE": ("2**r = p(r)", exp2(pick(7, 13), 2)),
        "EXPM1": ("expm1(r) = r + r**2 / 2 + r**3 p(r)", expm1_tail(pick(5, 10))),
        "SINH": ("sinh(r) = r + r**3 p(r**2)", odd_tail(mp.sinh, HALF_LN_2, pick(3, 5))),
        "COSH": ("cosh(r) = 1 + r**2 / 2 + r**4 p(r**2)", even_tail(mp.cosh, 1, HALF_LN_2, pick(2, 4))),
        "TANH": ("tanh(x) = x + x**3 p(x**2)", pick(odd_tail(mp.tanh, 0.625, 5), None)),
        "LOG": (
            "float32: log(1 + f) = f + f**2 p(f). float64: 2 atanh(s) = 2s + s**3 p(s**2)",
            log_tail(real),
        ),
        "LOG2": (
            "log2(1 + f) = f p(f)",
            pick(relative(lambda f: mp.log(1 + f, 2) / f, LOG_LOW, LOG_HIGH, 10), None),
        ),
        "LOG2_RATIO": ("log2((1 + s) / (1 - s)) = s p(s**2)", pick(None, log_of_ratio(2, 8, 1))),
        "LOG2_RATIO_FINE": ("log2((1 + s) / (1 - s)) = s p(s**2)", log_of_ratio(2, pick(5, 10), pick(2, 3))),
        "LOG10_RATIO": ("log10((1 + s) / (1 - s)) = s p(s**2)", log_of_ratio(10, pick(4, 8), 1)),
        "INVERSE_CBRT": (
            "1 / cbrt(1 + f) = p(f)",
            relative(lambda f: 1 / mp.cbrt(1 + f), LOG_LOW, LOG_HIGH, pick(6, 12)),
        ),
        "SIN": ("sin(r) = r + r**3 p(r**2)", odd_tail(mp.sin, EIGHTH_TURN, pick(3, 6))),
        "COS": ("cos(r) = 1 - r**2 / 2 + r**4 p(r**2)", even_tail(mp.cos, -1, EIGHTH_TURN, pick(3, 6))),
        "R_COT": (
            "r / tan(r) = p(r**2)",
            relative(
                of_square(lambda r: r / mp.tan(r)), 0, EIGHTH_TURN**2, pick(5, 11), split=2, leading=(1,)
            ),
        ),
        "ASIN": ("asin(s) = s + s**3 p(s**2)", odd_tail(mp.asin, 0.5, pick(5, 13))),
        "ATAN": ("atan(q) = q + q**3 p(q**2)", odd_tail(mp.atan, 0.5, pick(5, 12))),
        "ERF": (
            "erf(x) = x p(x**2)",
            relative(of_square(lambda x: mp.erf(x) / x), 0, 1, pick(7, 13), split=pick(1, 2)),
        ),
        "ERF_TAIL": ("erfc(1 + d) = 2**p(d) / 8", erf_tail(real, pick(4, 6), pick(7, 20))),
        "ERFC": (
            "erfc(x) = exp(-x**2) p(t) / (x + 4), with t = (x - 4) / (x + 4)",
            scaled_erfc(4, pick(10.25, 27.5), pick(11, 24), pick(4, 6)),
        ),
        "NDTR": (
            "ndtr(-x) = exp(-x**2 / 2) p(t) / (x + 5), with t = (x - 5) / (x + 5)",
            normal_tail(pick(14.5, 38.75), pick(12, 25), pick(4, 6)),
        ),
        "NDTRI": (
            "ndtri(q) = (q - 1/2) p(-log(4 q (1 - q)) - 3.125)",
            relative(middle_quantile, -3.125, 3.095, pick(11, 25), split=2),
        ),
        "NDTRI_TAIL": (
            "ndtri(exp(-s**2)) = -s p(1 / sqrt(s) - 0.40625)",
            relative(far_quantile, pick(-0.093, -0.215), 0.1962, pick(7, 20), split=2),
        ),
        "LOG_OF_QUOTIENT": (
            "log((2 + t) / (2 - t)) = t + t**3 p(t**2)",
            odd_tail(lambda t: 2 * mp.atanh(t / 2), 0.3432, pick(3, 7)),
        ),
        "LGAMMA": (
            "lgamma(2 + r) = r p(r)",
            relative(lambda r: mp.loggamma(2 + r) / r, -0.5, 0.5, pick(9, 20), split=pick(2, 3)),
        ),
        "STIRLING": (
            "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(1 / x**2) / x",
            stirling_rest(pick(4, 13)),
        ),
        "SIN_OF_HALF_TURNS": (
            "sin(pi r) / pi = r p(r**2)",
            relative(
                of_square(lambda r: mp.sinpi(r) / mp.pi / r), 0, 0.25, pick(6, 10), split=3, leading=(1,)
            ),
        ),
    }


def restricted_polynomials(real):
    terms = 4 if real is np.float32 else 7
    sine, cosine = of_square(lambda x: mp.sinpi(x / 2)), of_square(lambda x: mp.cospi(x / 2))
    return {
        "LOG": log_tail(real),
        "SIN": relative(lambda z: sine(z) / mp.sqrt(z), 0, 0.25, terms),
        "COS, after its 1": Fit(lambda z: (cosine(z) - 1) / z, lambda z: z / cosine(z), 0, 0.25, terms - 1),
    }


def parts(number, real, count):
    """A number as a sum of floats, each the nearest to what the others leave."""
    floats = []
    for _ in range(count):
        floats.append(real(float(number)))
        number -= float(floats[-1])
    return floats


def wrapped(items, indent):
    text = " ".join(f"{item},".replace(" ", "~") for item in items)
    lines = textwrap.wrap(text, 110, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return [line.replace("~", " ") for line in lines]


def polynomial_lines(names):
    fits, present = {real: polynomials(real) for real in TYPES}, OUTPUT.read_text()
    for name, (meaning, _) in fits[np.float64].items():
        if names and name not in names:
            yield re.search(rf"^#.*\n{name}: [^}}]*}}\n", present, re.MULTILINE)[0]
            continue
        yield from (f"# {meaning}", f"{name}: ByType = {{")
        for real in TYPES:
            if fit := fits[real][name][1]:
                p = solve(fit, real)
                items = [f"({c!s}, {tail!s})" for c, tail in zip(p.coefficients, p.tails, strict=False)]
                items += map(str, p.coefficients[len(items) :])
                yield f"    np.{real.__name__}: (  # 2**{np.log2(p.error):.1f}"
                yield from wrapped(items, 8 * " ")
                yield "    ),"
        yield from ("}", "")


def constant_lines():
    for name, number, count in (
        ("LN_2", mp.log(2), 2),
        ("LOG2_E", 1 / mp.log(2), 2),
        ("LOG10_2", mp.log10(2), 2),
        ("STIRLING_CONSTANT", (mp.log(2 * mp.pi) - 1) / 2, 2),
        ("HALF_PI", mp.pi / 2, 3),
    ):
        yield f"{name}: ByType = {{"
        for real in TYPES:
            yield f"    np.{real.__name__}: ({', '.join(map(str, parts(number, real, count)))}),"
        yield from ("}", "")
    digits = f"{int(mp.ldexp(2 / mp.pi, 1200)):x}"
    yield from ("# The first 1200 bits after the point.", "TWO_OVER_PI = int(")
    yield from (f'    "{digits[start : start + 100]}"' for start in (0, 100))
    yield from (f'    "{digits[200:]}",', "    16,", ")")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the polynomials to fit again (default: all)")
    parser.add_argument("--restricted", action="store_true")
    options = parser.parse_args()
    mp.mp.prec = 1300
    if options.restricted:
        for real in TYPES:
            for name, fit in restricted_polynomials(real).items():
                print(real.__name__, name, *solve(fit, real).coefficients)
    else:
        OUTPUT.write_text(HEADER + "\n".join([*polynomial_lines(options.names), *constant_lines()]) + "\n")


if __name__ == "__main__":
    main()
