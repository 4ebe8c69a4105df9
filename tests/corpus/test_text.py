"""The methods of bytes and str. Each mapper is written for str, and `T` makes its constants fit."""

import random

import numpy as np
import pytest

import fanfold as ff

PIECES = [
    "a",
    "a",
    "b",
    "ab",
    "A",
    "Z",
    "7",
    " ",
    " ",
    "  ",
    ",",
    ",",
    ", ",
    "\t",
    "\n",
    "\r\n",
    "\r",
    "\0",
    "\x1c",
]
WIDE = ["é", "ß", "Σ", "İ", "'", "€", "\x85", "\xa0", "\u2003", "\u2028", "\u3000", "\u3042", "\U0001f600"]
SIZES = [0, 1, 1, 2, 3, 5, 8, 13, 28, 55, 110]


def texts(cls, count=100, seed=0):
    rng = random.Random(seed)
    found = ["".join(rng.choices(PIECES + WIDE * (n % 2), k=rng.choice(SIZES))) for n in range(count)]
    # Words, separators and wide spaces at the edges of a mask.
    found += ["a" * size + tail for size in (31, 32, 62, 63, 64) for tail in ("", ",", "\u2003b")]
    found += [" " * 64, "a" * 128, "é" * 64, "aaa,aaaaa"]
    return [text.encode() if cls is bytes else text for text in found]


def numbers(count, low, high, seed):
    return np.random.default_rng(seed).integers(low, high, count).tolist()


@pytest.fixture(params=[bytes, str])
def cls(request):
    return request.param


@pytest.fixture
def same(compiled, cls):
    """Checks a mapper of a text and of `T`, and optionally of a short text and two small numbers."""

    def check(mapper, records=None):
        if records is None:
            records = texts(cls)[:: 5 if type(compiled).__name__ == "Interpreter" else 1]
        rng = random.Random(1)
        others = [rng.choice(["", "a", "aa", ",", ", ", "é", "ab ", "a" * 9]) for _ in records]
        others = [other.encode() if cls is bytes else other for other in others]
        inputs = [records, others, numbers(len(records), -9, 12, 2), numbers(len(records), -70, 90, 3)]
        inputs = inputs[: mapper.__code__.co_argcount]
        params = {"T": str.encode if cls is bytes else str}
        expected = ff.mapreduce(mapper, ff.collect, *inputs, params=params, on="python")
        np.testing.assert_equal(
            ff.mapreduce(mapper, ff.collect, *inputs, params=params, on=compiled), expected
        )

    return check


def test_length_truth_and_iteration(same):
    same(lambda s, *, T: (len(s), bool(s), s.isascii()))
    same(lambda s, *, T: (yield from s))


def test_indexes(same):
    def mapper(s, _, i, j, *, T):
        for index in (0, -1, i, j):
            try:
                yield True, s[index]
            except IndexError:
                yield False, T("?")[0]

    same(mapper)


def test_slices(same):
    same(lambda s, _, i, j, *, T: (s[i:j], s[j:], s[:i], s[1:-1], s[: 2**63 - 1]))
    same(lambda s, _, i, j, *, T: (s[::-1], s[j :: i or 1], s[i:j:2]))


def test_comparisons(same):
    same(
        lambda s, t, *, T: (s == t, s != t, s < t, s[:2] <= t, s > t, s[:9] >= t, s[1:] < s, s[1:] == s[:-1])
    )
    same(lambda s, *, T: (s == T(""), s == T("a" * 31), s == T("a" * 64), T("b") < s, s in (T("a"), None, 3)))


def test_searches_for_constants(same):
    same(lambda s, *, T: (s.find(T(",")), s.rfind(T("a")), s.count(T("a")), T(",") in s, T("aba") in s))
    same(lambda s, _, i, j, *, T: (s.find(T("é"), i), s.rfind(T(""), i, j), s.count(T("aaa"), i, j)))


def test_searches_for_variables(same):
    same(lambda s, t, i, j, *, T: (t in s, s.find(t, i), s.rfind(t, i, j), s.count(t, i), t in T("xaa, ")))


def test_affixes(same):
    same(lambda s, t, i, j, *, T: (s.startswith(t, i), s.endswith(t, i, j), s.startswith((T("a"), T("é")))))
    same(lambda s, t, *, T: (s.removeprefix(t), s.removesuffix(T(",")), s.endswith((T("b"), t))))


def test_strip(same):
    same(lambda s, t, *, T: (s.strip(), s.lstrip(T("a, ")), s.rstrip(T("aé")), s.strip(t)))


def test_partition(same):
    same(lambda s, *, T: (*s.partition(T(",")), *s.rpartition(T(",")), *s.partition(T(", "))))
    same(lambda s, t, *, T: (*s.partition(t or T("b")), *s.rpartition(t or T("b"))))


SPLITS = {
    "words": lambda s, t, n, T: s.split(),
    "words, limited": lambda s, t, n, T: s.split(maxsplit=n),
    "a byte": lambda s, t, n, T: s.split(T(",")),
    "a byte, limited": lambda s, t, n, T: s.split(T(","), n),
    "a variable": lambda s, t, n, T: s.split(t or T("a"), n),
    "words from the right": lambda s, t, n, T: s.rsplit(None, n),
    "from the right": lambda s, t, n, T: s.rsplit(T("aa"), n),
    "lines": lambda s, t, n, T: s.splitlines(n > 0),
    "a slice": lambda s, t, n, T: s.split(T(" "))[1:-1:2],
    "a slice, backwards": lambda s, t, n, T: s.split(T(","))[n::-1],
}


FOR_STR_TOO = ["words", "words from the right", "lines"]  # the others are the same code


@pytest.mark.parametrize(
    ("name", "cls"), [(name, bytes) for name in SPLITS] + [(name, str) for name in FOR_STR_TOO]
)
def test_split(same, name):
    split = SPLITS[name]

    def mapper(s, t, i, j, *, T):
        parts = split(s, t, i // 2, T)
        for part in parts:
            yield len(parts) if part == s else -1, part
        try:
            yield 0, parts[j % 9 - 4]
        except IndexError:
            yield 1, s
        try:
            _, second = parts
            yield 2, second
        except ValueError:
            yield 3, s

    same(mapper)


def test_parts_as_a_list(same):
    def mapper(s, t, *, T):
        parts = s.split(T(","))
        return t in parts, parts.count(t), parts == [s], bool(s.split()), T("-").join(parts), max(parts)

    same(mapper)


def test_starred_parts(agrees, fails):
    def mapper(line):
        first, *rest, last = line.split(b",")
        return first, b"+".join(rest), last

    agrees(mapper, [b",", b"a,b,c", b"a,b,,c,d"])
    assert "expected at least 2, got 1" in fails(ValueError, 0, mapper, [b"a"])


def test_many_fields(same, cls):
    def mapper(s, *, T):
        a, _, c, _, e = s.split(T(","))
        first, rest = s.split(T(","), 1)
        return a, c, e, first, rest, s.split(T(","))[3]

    lines = [",".join("x" * size for size in numbers(5, 0, 50, seed)) for seed in range(30)]
    same(mapper, [line.encode() for line in lines] if cls is bytes else lines)


def test_words_by_place(same):
    def mapper(s, *, T):
        try:
            first, rest = s.split(None, 1)
            yield first, rest
            yield s.split()[3], s.split(T(","))[2]
        except (ValueError, IndexError):
            yield s, s
        try:
            first, _, last = s.split()
            yield first, last
        except ValueError:
            yield s, s

    same(mapper)


def test_case(same):
    same(lambda s, *, T: (s.lower(), s.upper()))


def test_classes(same, cls):
    words = [
        "",
        "a",
        "Ab",
        "AB",
        "aB",
        "A1",
        "12",
        "²",
        "½",
        "٣",
        "Éa Bc",
        "ǅa",
        "é",
        " \t",
        "\x1c",
        "\u2003",
        "_a",
    ]
    words += ["a" * 40 + "1", "1" * 32, "A" * 33 + "é", "@", "[", "`", "{", "\x7f"]
    records = [word.encode() for word in words] if cls is bytes else words
    same(lambda s, *, T: (s.isalpha(), s.isalnum(), s.isdigit(), s.isspace()), records)
    same(lambda s, *, T: (s.islower(), s.isupper(), s.istitle()), records)
    if cls is str:
        same(lambda s, *, T: (s.isdecimal(), s.isnumeric(), s.isprintable(), s.isidentifier()), records)


def test_new_text(same):
    same(lambda s, t, i, *, T: (s + t, T("<") + s + T(">"), t * i, t.join((s, T("é"), t))))
    same(lambda s, t, i, *, T: (s.replace(T(","), T("")), s.replace(t, T("é"), i), s.replace(T("ab"), t)))


def test_ord(same):
    same(lambda s, *, T: (ord(s[-1:]), ord("€"), ord(b"a")) if s else None)


def test_bytes_hold_numbers(agrees):
    records = texts(bytes, 20)
    agrees(lambda s, n: (n in s, 44 in s, s.find(n), s.count(97)), records, numbers(len(records), 96, 99, 0))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_decode_and_encode(agrees, encoding):
    def decoded(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            text = "bad"
        return text, data.decode(encoding, "replace"), len(data.decode(encoding, errors="ignore"))

    rng = random.Random(0)
    edges = b"a\x7f\x80\x80\x8f\x90\x9f\xa0\xbf\xbf\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5"
    agrees(decoded, texts(bytes, 9) + [bytes(rng.choices(edges, k=rng.randrange(6))) for _ in range(400)])
    agrees(lambda text: text.encode(encoding, "replace"), texts(str, 9))


def test_failures(fails, collect):
    def pair(line):
        key, _ = line.split(b";")
        return key

    assert "not enough values to unpack (expected 2, got 1)" in fails(ValueError, 1, pair, [b"a;b", b"a"])
    assert "too many values to unpack (expected 2)" in fails(ValueError, 0, pair, [b"a;b;"])
    assert "substring not found" in fails(ValueError, 1, lambda s: s.index("a"), ["a", "b"])
    assert "empty separator" in fails(ValueError, 1, lambda s: len(s.split(s)), ["a", ""])
    assert "string of length 2" in fails(TypeError, 0, lambda s: ord(s), ["éa"])
    with pytest.raises(UnicodeDecodeError, match="can't decode byte 0xff in position 1"):
        collect(lambda data: data.decode(), [b"a\xff"])
    with pytest.raises(UnicodeEncodeError, match="position 1"):
        collect(lambda text: text.encode("ascii"), ["aé"])


@pytest.mark.parametrize("mapper", [lambda s: s == "a", lambda s: "a" in s, lambda s: s.split("a")[0]])
def test_mixing_says_what_to_write(mapper):
    with pytest.raises(ff.CompileError, match="mixes bytes and str: write b'a' for 'a'"):
        ff.mapreduce(mapper, ff.collect, [b"a"])


def test_a_lone_surrogate_is_named():
    with pytest.raises(ff.InputError, match="record 1 has a lone surrogate"):
        ff.mapreduce(len, ff.sum, ["a", "\ud800"])


@pytest.mark.parametrize("dtype", ["S", "U", "T"])
def test_arrays_of_text(collect, dtype):
    assert list(collect(lambda s: len(s), np.array(["one", "", "three"], dtype))) == [3, 0, 5]
