"""What cannot be compiled gets a few lines: the place, a caret, the cause and a way out."""

import random
import re
from datetime import date

import numpy as np
import pytest

import fanfold as ff

TABLE = np.arange(4.0)
seen = []


def refusal(mapper, **params):
    with pytest.raises(ff.CompileError) as caught:
        ff.mapreduce(mapper, ff.count, range(3), params=params)
    text = str(caught.value)
    assert len(text.splitlines()) <= 6
    return text


def payoff(name):
    vol = np.median(TABLE[:name])
    return vol


def test_the_whole_message():
    line = payoff.__code__.co_firstlineno + 1
    assert refusal(payoff).splitlines() == [
        f"test_diagnostics.py:{line}: cannot compile a call of np.median() in payoff()",
        "    vol = np.median(TABLE[:name])",
        "          ^^^^^^^^^^^^^^^^^^^^^^^",
        "A compiled mapper can call plain Python functions, and the common ones of math and NumPy. Or run",
        'this mapper as ordinary Python with on="python".',
    ]


def test_the_caret_counts_characters():
    _, line, caret, *_ = refusal(lambda größe: größe + open(größe)).splitlines()
    assert line[caret.index("^") : len(caret)] == "open(größe)"


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def number_or_tuple(n):
    if n:
        value = 1
    else:
        value = 1, 2
    return value * 2


def returns_two_kinds(n):
    if n:
        return 1
    return 1, 2


def yields_two_kinds(n):
    yield n
    yield n, n


def changes_kind_in_a_loop(n):
    value = 0
    for _ in range(n):
        value = value, 1
    return value


def uses_with(n):
    with np.errstate(all="ignore"):
        return n


def writes_a_global_array(n):
    TABLE[n] = 1


def writes_a_global(n):
    global seen
    seen = n


def grows_a_list(n):
    items = []
    for i in range(n):
        items.append([i])
    return len(items)


def writes_through_a_possible_alias(n):
    first, second = [1, 2], [3, 4]
    chosen = first if n else second
    chosen[0] = 9
    return first[0]


def reuses_a_generator(n):
    squares = (i * i for i in range(n))
    return sum(squares) + sum(squares)


def nested_mapper_writes_outside(n):
    counts = [0]

    def count(i):
        counts[0] += i
        return i

    return ff.mapreduce(count, ff.sum, range(n))


@pytest.mark.parametrize(
    ("mapper", "cause"),
    [
        (factorial, "the recursion of factorial()"),
        (is_even, "the recursion of is_even()"),
        (number_or_tuple, "the variable 'value', which is a number on one path and a tuple of 2 on another"),
        (returns_two_kinds, "a result that is a number on one path and a tuple of 2 on another"),
        (yields_two_kinds, "emits a number in one place and a tuple of 2 in another"),
        (changes_kind_in_a_loop, "the variable 'value'"),
        (uses_with, "errstate"),
        (writes_a_global_array, "a write to an array that the mapper did not make"),
        (writes_a_global, "an assignment to a global"),
        (grows_a_list, "a list whose length is not known"),
        (writes_through_a_possible_alias, "another variable may have changed"),
        (reuses_a_generator, "a second pass over a generator"),
        (nested_mapper_writes_outside, "changes something outside itself"),
        (lambda n: seen.append(n), "a list that the mapper did not make"),
        (lambda n: np.uint64(n) + np.int64(n), "np.uint64(...) or np.int64(...)"),
        (lambda n: np.zeros(n), "a size that is not known until the record runs"),
        (lambda n: np.zeros(10**9), "the limit is 1,048,576 bytes"),
        (lambda n: [0] * 10**12, "the limit is 1,048,576 bytes"),
        (lambda n: np.zeros(2, np.float16), "the dtype float16"),
        (lambda n: np.ones(2) + np.ones(3), "shapes (2,) and (3,)"),
        (lambda n: TABLE[n / 2], "a float as an index"),
        (lambda n: TABLE[0, n], "2 indexes into an array"),
        (lambda n: TABLE[TABLE > n], "write `yield from` it"),
        (lambda n: np.eye(2)[np.eye(2) > n], "a mask over an array of shape (2, 2)"),
        (lambda n: (TABLE[:n] * 2).fill(0), "Make a new one"),
        (lambda n: (TABLE[:n] * 2).fill(0), "a write to an array whose length is not known"),
        (lambda n: 1 if TABLE > n else 0, "the truth of an array"),
        (lambda n: TABLE.sum(axis=1), "axis 1 is out of bounds"),
        (lambda n: TABLE.nonzero(), "a call of ndarray.nonzero()"),
        (lambda n: n.colour, "the attribute 'colour' of a number"),
        (lambda n: undefined, "the name 'undefined', which is not defined"),  # noqa: F821
        (lambda n: random.random(), "ff.trials()"),
        (lambda n: np.random.normal(), "ff.trials()"),
        (lambda n: re.match("a", "ab"[n]), "search with ff.patterns"),
        (lambda n: np.linalg.cholesky(np.eye(2)), "compute it before the job"),
        (lambda n: date.fromisoformat("ab"[n]), "Pass int() of its slices"),
        (lambda n: date(2024, 1, n).strftime("%Y"), "use a tuple such as (day.year, day.month)"),
        (lambda n: print(n), "a call of print()"),
        (lambda n: np.fft.fft(TABLE), "fft()"),
        (lambda n: TABLE == None, "None where a real number is needed"),  # noqa: E711
        (lambda n: isinstance(n, 3), "isinstance() with a number"),
        (lambda n: n * 1j, "two floats"),
        (lambda n: complex(n, 1), "two floats"),
        (lambda n: range(n), "emitting a range"),
        (lambda n: payoff(n, 2), "payoff() takes 1 positional argument, but is given 2"),
        (lambda n: len(), "len() in a compiled mapper: missing"),
        (lambda n: np.sum(TABLE, where=True), "sum() has no parameter 'where'"),
    ],
)
def test_the_cause_is_named(mapper, cause):
    text = refusal(mapper)
    assert re.match(r"test_diagnostics.py:\d+: ", text)
    assert cause in " ".join(text.split())


@pytest.mark.parametrize(
    ("param", "cause"),
    [
        (np.zeros(3, complex), "dtype complex128"),
        (np.ma.array([1.0, 2.0], mask=[True, False]), "a MaskedArray"),
        (object(), "an object"),
    ],
)
def test_a_param_that_cannot_be_read(param, cause):
    assert cause in refusal(lambda n, p: p[n], p=param)


def compiled_from(source):
    exec(source, namespace := {})
    return namespace["mapper"]


def test_deep_nesting_is_refused():
    source = "def mapper(n):\n" + "".join(f"    if n == {i}:\n        return {i}\n" for i in range(500))
    assert "nested" in refusal(compiled_from(source))


def test_code_that_explodes_when_inlined_is_refused(monkeypatch):
    monkeypatch.setattr("fanfold.compiler.frontend.frames.MAX_INSTRUCTIONS", 10_000)
    doubling = "".join(f"def f{i + 1}(n):\n    return f{i}(f{i}(n))\n" for i in range(30))
    assert "instructions" in refusal(compiled_from(f"def f0(n):\n    return n\n{doubling}mapper = f30"))
