"""Compiled `int()` and `float()`, against Python's. An input is a byte that picks a base, and then a text."""

import math
import struct
from dataclasses import replace
from fractions import Fraction

import fanfold as ff
from fanfold.devices.interpreter import Interpreter

STEERING = ()
_BASES = (0, 2, 8, 10, 16, 36)
_LONGEST_INTERPRETED = 24


class _LoadingOnce(Interpreter):
    """Verifying the kernel at every call would take most of the time."""

    def load(self, plan):
        if plan.kernel not in _LOADED:
            _LOADED[plan.kernel] = super().load(plan)
        return replace(_LOADED[plan.kernel], plan=plan)


_LOADED = {}
_CPU, _INTERPRETER = ff.cpu(1), _LoadingOnce()


def seeds():
    texts = ["-12.5", " +1_000\n", "0x_1f", "0b101", "1e-7", "-Infinity", "nan", "\u2003\u0661.\u0665e\u0662"]
    texts += ["9223372036854775807", "1.7976931348623158e308", "2.4703282292062328e-324", "9007199254740993"]
    return [bytes([number]) + text.encode() for number, text in enumerate(texts)]


def as_float(text):
    try:
        value = float(text)
    except ValueError:
        return 1, 0.0
    return (2, 0.0) if value != value else (0, value)


def as_int(text, base):
    try:
        value = int(text, base)
    except ValueError:
        return 1, 0
    except OverflowError:  # as only compiled code does
        return 2, 0
    return (0, value) if -(2**63) <= value <= 2**63 - 1 else (2, 0)


def parsed(text, *, base):
    return *as_float(text), *as_int(text, 10), *as_int(text, base)


_JOB = ff.Job(parsed, ff.collect)


def _near_a_tie(data):
    """Numerals on and beside the point halfway between two floats, which chance would never spell."""
    (value,) = struct.unpack("d", data[:8].ljust(8, b"\x40"))
    if not math.isfinite(value):
        return []
    tie = Fraction(abs(value)) + Fraction(math.ulp(value)) / 2
    places = tie.denominator.bit_length() - 1
    digits = tie.numerator * 5**places
    cuts = {max(len(str(digits)) - kept, 0) for kept in (17, 19, 20, 40, 800)}
    return [b"%de%d" % (digits // 10**cut + up, cut - places) for cut in cuts for up in (-1, 0, 1)]


def _compare(texts, base, on):
    columns = _JOB(texts, params={"base": base}, on=on, progress=False)
    for text, found in zip(texts, zip(*(column.tolist() for column in columns), strict=True), strict=True):
        assert repr(found) == repr(parsed(text, base=base)), (text, base, found)


def check(data):
    base, text = _BASES[sum(data[:1]) % len(_BASES)], data[1:]
    # Each text lies beside others, so a parser that minds what follows its end goes wrong.
    texts = [text, *(part for cut in range(min(len(text), 40)) for part in (text[:cut], text[cut:]))]
    _compare(texts + _near_a_tie(text), base, _CPU)
    _compare([each.decode(errors="ignore") for each in texts], base, _CPU)
    short = text[:_LONGEST_INTERPRETED]
    _compare([short if short.isascii() else short.decode(errors="ignore")], base, _INTERPRETER)
