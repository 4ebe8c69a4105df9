"""Text that may be None, as it is in a table's column or from `dict.get`."""

import pytest

import fanfold as ff

WORDS = ["a", "b", "ab"]
NAMES = {"a": "x", "ab": "a"}


def test_str_of_none(compiled):
    found = ff.mapreduce(lambda word: str(NAMES.get(word)), ff.collect, WORDS, on=compiled)
    assert found.tolist() == ["x", "None", "a"]


def test_getattr_of_none_gives_the_default(agrees):
    agrees(lambda n: getattr(range(n, 9) if n else None, "start", -1), range(3))
    agrees(lambda word: getattr(NAMES.get(word), "missing", 3), WORDS)


def test_none_has_no_methods(agrees):
    def mapper(word):
        try:
            return len(NAMES.get(word).upper())
        except AttributeError:
            return -1

    agrees(mapper, WORDS)


@pytest.mark.parametrize(
    "use",
    [
        lambda word, name: word.startswith(name),
        lambda word, name: name in word,
        lambda word, name: word.find(name),
        lambda word, name: len(word.replace(name, "yy")),
        lambda word, name: len(word.partition(name)[2]),
        lambda word, name: len(word.strip(name)),
        lambda word, name: len(",".join([word, name])),
    ],
)
def test_as_an_argument(agrees, use):
    def mapper(word):
        try:
            return int(use(word, NAMES.get(word)))
        except TypeError:
            return -9

    agrees(mapper, WORDS)


def test_none_cannot_be_emitted_inside_a_value(fails):
    assert "skip the record" in fails(TypeError, 1, lambda word: (NAMES.get(word), 1), WORDS)
