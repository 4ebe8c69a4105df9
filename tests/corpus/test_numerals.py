"""int() and float() of text."""

import math
import random
import struct
from fractions import Fraction

import pytest

import fanfold as ff

SPELLINGS = [
    "", " ", "-", "+", ".", "-.", "0", "-0", "-0.0", "+1", "--1", "+-1", "- 1", "1-", "1.", ".5", "-.5",
    "1..", "1.2.3", "1,5", "1/2", "1:", "12345678", "-12345678", "1234567.8", "123456789",
    "00000000000000000000000012", " 12\n", "\t-1.5\r\n", "1 2", "\x1c1", "1\0", "1_000", "1__0", "_1",
    "1_", "1_.5", "1._5", "1.5_5", "12345678_9", "1e5", "1E-5", "1e+5", "1e", "1e+", "e5", ".e5", "1.e5",
    "1e1_0", "1e_1", "1_e1", "1e5.0", "1e400", "1e-400", "0e999", "1e99999999999999999999999",
    "-1e-99999999999999999999999", "inf", "-Infinity", "+INF", "infinit", "infinityy", "nan", "-NaN",
    " nan ", "nan1", "1nan", "0x10", "0X_1f", "0x", "0x_", "0o17", "0b101", "0b2", "010", "0_0", "00", "z",
    "Z", "@", "[", "`", "{", "\u0661٢٣", "-\u0661.\u0665e٢", "\u20031\xa0", "\x1c1\xa0", "\uff11\uff12",
    "²", "é", "1é", "\U0001d7d7", "9223372036854775807", "-9223372036854775808", "999999999999999999",
    "-1234567890123456",
]  # fmt: skip
HARD = [
    "1e23", "9.999999999999999999999999e22", "1.00000000000000000000001e23", "9007199254740993",
    "9007199254740995", "1.7976931348623157e308", "1.7976931348623158e308", "1.7976931348623159e308",
    "2.2250738585072011e-308", "2.2250738585072014e-308", "5e-324", "2.4703282292062327e-324",
    "2.4703282292062328e-324", "1e-323", "1e-324", "9999999999999999999e-343", "9999999999999999999e-342",
    "18446744073709551615", "18446744073709551616", "1e309", "0." + "0" * 400 + "1e400",
    "1" + "0" * 400 + "e-400", "0.500000000000000000000", "9" * 800 + "e-800",
]  # fmt: skip


def as_float(text):
    try:
        value = float(text)
    except ValueError:
        return False, 0.0
    return True, -1.25 if value != value else value


def as_int(text, base):
    try:
        return True, int(text, base)
    except ValueError:
        return False, 0


def both(texts):
    return [texts, [text.encode() for text in texts]]


def random_float(rng):
    return struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52) >> rng.choice([0, 0, 0, 12, 50])))[
        0
    ]


def ties(value):
    """The decimal halfway to the next float, and its neighbours, short and long."""
    tie = Fraction(value) + Fraction(math.ulp(value)) / 2
    places = tie.denominator.bit_length() - 1
    digits = tie.numerator * 5**places
    yield from (f"{digits}e-{places}", f"{digits}001e-{places + 3}", f"{digits * 1000 - 1}e-{places + 3}")
    for kept in (17, 19, 22):
        if (cut := len(str(digits)) - kept) > 0:
            yield from (f"{digits // 10**cut + up}e{cut - places}" for up in (0, 1))


@pytest.fixture
def scale(compiled):
    """Compiled devices can afford many more cases."""
    return 1 if type(compiled).__name__ == "Interpreter" else 100


def test_spellings_of_floats(agrees):
    for texts in both(SPELLINGS + HARD):
        agrees(as_float, texts)


def test_floats(agrees, scale):
    rng = random.Random(0)
    texts = [repr(random_float(rng)) for _ in range(100 * scale)]
    texts += [
        f"{rng.uniform(-1, 1) * 10 ** rng.randrange(12):.{rng.randrange(12)}f}" for _ in range(100 * scale)
    ]
    texts += ["".join(rng.choices("0011999.._-+e ", k=rng.randrange(12))) for _ in range(200 * scale)]
    texts += [text for _ in range(3 * scale) for text in ties(rng.random() * 2.0 ** rng.randrange(70))]
    texts += [text for _ in range(3 * scale - 3) for text in ties(random_float(rng))]
    agrees(as_float, [text.encode() for text in (*texts, *ties(0.0))])


def test_decimal_integers(agrees, scale):
    def mapper(text):
        return as_int(text, 10)

    rng = random.Random(0)
    texts = [str(rng.randrange(-(2**63), 2**63) >> rng.randrange(64)) for _ in range(50 * scale)]
    texts += ["".join(rng.choices("00112233999_- :", k=rng.randrange(18))) for _ in range(50 * scale)]
    for each in both([*SPELLINGS, *texts, "0" * 4301]):
        agrees(mapper, each)


def test_other_bases(agrees):
    short = [text for text in SPELLINGS if len(text) < 12]
    for texts in both(short):
        agrees(as_int, ff.product(texts, [0, 1, 2, 8, 16, 36, 37]))


def test_failures(fails):
    assert "could not convert string to float: b'1,5'" in fails(
        ValueError, 1, lambda s: float(s), [b"1", b"1,5"]
    )
    assert "invalid literal for int() with base 10: '1.5'" in fails(ValueError, 0, lambda s: int(s), ["1.5"])
    for text in (str(2**63), str(-(2**63) - 1), str(2**64), "9" * 40):
        assert "64 bits" in fails(OverflowError, 0, lambda s: int(s), [text])
