"""A logarithm and a sine and cosine for the narrow domains of Box-Muller.

The random streams are defined by these bits, so this file shares nothing with the rest of the package
and its arithmetic must never change. `tools/fit_polynomials.py --restricted` derives the coefficients.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.intrinsics import fma

# Lowest degree first.
# fmt: off
_LOG_32 = (-0.4999999, 0.33333948, -0.25001785, 0.19962159, -0.16570084, 0.14916866, -0.14309208, 0.08739002)
_SIN_32 = (1.5707964, -0.64596665, 0.079712525, -0.004685971)
_COS_32 = (1.0, -1.2336977, 0.2536024, -0.02041453)
_LOG_64 = (
    0.6666666666666734, 0.39999999999416525, 0.2857142874207037, 0.22222198599475232,
    0.18183563194183266, 0.153140749087771, 0.14795743007021547,
)
_SIN_64 = (
    1.5707963267948966, -0.645964097506228, 0.07969262624527504, -0.004681754119169533,
    0.00016044104873137242, -3.598279472488492e-06, 5.585285506452411e-08,
)
_COS_64 = (
    1.0, -1.2337005501361553, 0.2536695078999563, -0.02086348073580601,
    0.0009192599536125974, -2.5200140955035763e-05, 4.6553066401605015e-07,
)
# fmt: on

_LN_2 = 0.6931471805599453
_SQRT_HALF_BITS_32 = np.int32(0x3F3504F3)
_SQRT_HALF_BITS_64 = np.uint64(0x3FE6A09E667F3BCD)
_ONE_BITS_64 = np.uint64(0x3FF << 52)
_TWO_52_BITS = np.uint64(0x433 << 52)
_FRACTION_64 = np.uint64((1 << 52) - 1)


def log_normal(x: Any) -> Any:
    """The natural logarithm of a positive, normal, finite np.float32 or np.float64."""
    # x = 2**exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    if isinstance(x, np.float32):
        offset = x.view(np.int32) - _SQRT_HALF_BITS_32
        f = ((offset & 0x7FFFFF) + _SQRT_HALF_BITS_32).view(np.float32) - 1
        return fma(np.float32(offset >> 23), np.float32(_LN_2), fma(f * f, _horner(f, _LOG_32), f))
    biased = x.view(np.uint64) + (_ONE_BITS_64 - _SQRT_HALF_BITS_64)
    exponent = ((biased >> 52) | _TWO_52_BITS).view(np.float64) - (2.0**52 + 1023)
    g = ((biased & _FRACTION_64) + _SQRT_HALF_BITS_64).view(np.float64) - 1
    # log(1 + g) = 2 atanh(s), and 2s = g - sg. The division saves thirteen terms.
    s = g / (2 + g)
    z = s * s
    return fma(exponent, _LN_2, fma(s, fma(z, _horner(z, _LOG_64), -g), g))


def sincos_turn(bits: Any) -> tuple[Any, Any]:
    """The sine and cosine of 2 pi * bits / 2**width: float32 for an np.uint32, float64 for an np.uint64.

    The lowest ten bits of an np.uint64 are ignored. The integers wrap, so plain Python wants np.errstate.
    """
    word = type(bits)
    width = 8 * bits.itemsize
    # The top two bits of `turn` count the nearest quarter turn; x is the rest, in quarter turns.
    turn = bits + word(1 << (width - 3))
    if isinstance(bits, np.uint32):
        x: Any = np.float32((bits << 2).view(np.int32)) * np.float32(2.0**-32)
        sine, cosine = x * _horner(x * x, _SIN_32), _horner(x * x, _COS_32)
        odd: Any = (turn << 1).view(np.int32) < 0
    else:
        x = (((turn >> 10) & _FRACTION_64) | _ONE_BITS_64).view(np.float64) - 1.5
        sine, cosine = x * _horner(x * x, _SIN_64), _horner(x * x, _COS_64)
        odd = (turn << 1).view(np.int64) < 0
    return (
        _negate_if_top_bit(cosine if odd else sine, turn),
        _negate_if_top_bit(sine if odd else cosine, turn ^ (turn << 1)),
    )


def _negate_if_top_bit(x: Any, bits: Any) -> Any:
    word = type(bits)
    return (x.view(word) ^ (bits & word(1 << (8 * bits.itemsize - 1)))).view(type(x))


def _horner(x: Any, coefficients: tuple[float, ...]) -> Any:
    real = type(x)
    total = real(coefficients[-1])
    for i in range(len(coefficients) - 2, -1, -1):
        total = fma(total, x, real(coefficients[i]))
    return total
