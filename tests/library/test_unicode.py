"""Every code point, against the running Python. The corpus has the methods themselves."""

import unicodedata

import numpy as np
import pytest

import fanfold as ff


@pytest.fixture(scope="module")
def characters():
    """All that are assigned, and a sample of the private and unassigned ones."""
    categories = ((code, unicodedata.category(chr(code))) for code in range(0x110000))
    return [
        chr(code)
        for code, kind in categories
        if kind != "Cs" and (kind not in ("Co", "Cn") or code % 63 == 0)
    ]


def classes(c):
    return (
        c.isalpha(), c.isalnum(), c.isdecimal(), c.isdigit(), c.isnumeric(), c.isspace(), c.islower(),
        c.isupper(), c.istitle(), c.isprintable(), c.isidentifier(), ("a" + c).isidentifier(),
    )  # fmt: skip


def cases(c):
    return c.lower(), c.upper(), c.casefold()


def sigmas(c):
    return (c + "Σ " + "A" + c + "Σ " + "AΣ" + c).lower()


def syntax(c):
    try:
        number = int(c + "1")
    except ValueError:
        number = -7
    return ord(c), number, len(c.split()), len((c + "a").splitlines())


@pytest.mark.parametrize("mapper", [classes, cases, sigmas, syntax])
def test_every_character(characters, mapper):
    def differs(character, expected):
        return ord(character) if mapper(character) != expected else None

    expected = list(map(mapper, characters))
    np.testing.assert_equal(ff.mapreduce(differs, ff.count, characters, expected, on="cpu"), 0)
