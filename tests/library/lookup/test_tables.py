import collections
import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from windows import collect_over_windows, rows_of

import fanfold as ff
from fanfold.library.lookup import conversion, gathering


class Place(NamedTuple):
    name: str
    height: float


def random_texts(count, seed=0):
    """Of every length around a word's, and alike but for one byte."""
    rng = random.Random(seed)
    return [bytes(rng.choices(b"ab\0\xff", (20, 1, 1, 1), k=rng.randrange(35))) for _ in range(count)]


def agree(mapper, records, on, **params):
    """The values must be Python's, in type too."""
    expected = [value for record in records if (value := mapper(record, **params)) is not None]
    found = ff.mapreduce(mapper, ff.collect, records, params=params, on=on)
    assert repr(rows_of(found)) == repr(expected)


@pytest.mark.parametrize("spread", [1, 1 << 54], ids=["dense", "hashed"])
def test_integer_keys(compiled, spread):
    rng = random.Random(1)
    table = {rng.randrange(-300, 300) * spread: rng.random() for _ in range(400)}
    keys = [key * spread for key in range(-310, 310)] + [-(2**63), 2**63 - 1]
    agree(lambda key, t: t.get(key, -1.0) + (t[key] if key in t else len(t)), keys, compiled, t=table)


@pytest.mark.parametrize(
    "members",
    [{0, 1, -1, 5, 2**53 + 1, -(2**63)}, {1, 2, 3}, {2**64 - 1, 2**63, 1}, {0.5, -0.0, 5, math.inf}, {True}],
    ids=["hashed", "dense", "unsigned", "floats", "bools"],
)
def test_numbers_are_equal_as_in_python(members):
    arrays = [
        np.array([False, True]),
        np.array([-1, 0, 1, 5], np.int8),
        np.array([2**53, 2**53 + 1, -(2**63), -1, 5]),
        np.array([2**64 - 1, 2**63, 1, 0], np.uint64),
        np.array([0.5, 1.0, 1.5, -0.0, 2.0**53, 2.0**63, -(2.0**63), 2.0**64, math.inf, math.nan]),
        np.array([0.5, 5, 2.5], np.float32),
    ]
    columns = [np.resize(array, 10) for array in arrays]
    found = ff.mapreduce(
        lambda *keys, t: tuple(key in t for key in keys), ff.collect, *columns, params={"t": members}
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    assert rows_of(found) == [tuple(key in members for key in row) for row in rows]


def test_text_keys_that_end_at_a_guard_page(compiled):
    table = {text: place for place, text in enumerate(random_texts(300))}
    data = b"".join(random_texts(6, seed=1))

    def mapper(window, t):
        for size in range(len(window) + 1):
            yield t.get(window[:size], -1)

    expected = [row for at in range(len(data)) for row in mapper(data[at : at + 34], table)]
    assert collect_over_windows(mapper, data, 34, table, compiled) == expected
    assert -1 in expected
    assert len(set(expected)) > 20


def test_every_key_of_a_large_table_is_found():
    names = [f"clé {number}" * (number % 3 + 1) for number in range(60_000)]
    table = dict(zip(names[::2], range(0, len(names), 2), strict=True))
    job = ff.Job(lambda i, names, t: t.get(names[i], -1) == (-1 if i % 2 else i), ff.all)
    assert job(range(len(names)), params={"names": names, "t": table})


def test_tuple_keys_and_values(compiled):
    names = ["é", "", "a long name of a place"] * 20
    table = {(i % 7, names[i]): (i, Place(names[i + 1], i / 3), b"x" * i) for i in range(15)}

    def mapper(i, t, names):
        if (i % 7, names[i // 7]) in t:
            number, place, mark = t[i % 7, names[i // 7]]
            return number, place.name, place.height, mark

    agree(mapper, range(50), compiled, t=table, names=names)


def test_none_as_a_key_and_as_a_value(compiled):
    def mapper(i, t):
        value = t.get(i if i % 3 else None, b"default")
        return b"none" if value is None else value

    agree(mapper, range(6), compiled, t={1: b"one", 2: None, None: b"no key"})
    agree(mapper, range(6), compiled, t={1: None})


def test_values_that_are_arrays_lists_and_dicts(compiled):
    def mapper(i, arrays, lists, dicts):
        low, high = dicts[i]["range"]
        return (
            int(arrays[i] @ arrays[i]),
            sum(lists[i]),
            len(lists[i]),
            2 in lists[i],
            dicts[i]["name"],
            high - low,
        )

    arrays = {i: np.arange(3) * i for i in range(5)}
    lists = {i: list(range(i)) for i in range(5)}
    dicts = {i: {"name": str(i), "range": [i, i * i]} for i in range(5)}
    agree(mapper, range(5), compiled, arrays=arrays, lists=lists, dicts=dicts)


def test_iteration_keeps_the_order(compiled):
    def mapper(i, t, members):
        for key, value in t.items():
            yield key, value
        for key in t.keys():
            yield key, i
        for value in t.values():
            yield b"", value
        for member in members:
            yield member, -1

    params = {"t": {b"%d" % (i * 7 % 300): i for i in range(300)}, "members": set(random_texts(40))}
    found = ff.mapreduce(mapper, ff.collect, range(1), params=params, on=compiled)
    assert rows_of(found) == list(mapper(0, **params))


def test_lists(compiled):
    names = [f"n{i % 30}" for i in range(50)]
    agree(lambda i, t: (t[i], t.index(t[i]), t[i][:-1] in t, len(t)), range(-50, 50), compiled, t=names)
    with pytest.raises(IndexError, match="list index out of range"):
        ff.mapreduce(lambda i, t: len(t[i]), ff.sum, range(51), params={"t": names}, on=compiled)


def test_a_long_list_of_numbers_is_hashed_for_membership():
    numbers = [i * i for i in range(100)]
    agree(lambda i, t: (i in t, t[i]), range(100), "cpu", t=numbers)
    assert "@slots" in ff.Job(lambda i, t: i in t, ff.sum).explain(range(9), params={"t": numbers})


def test_a_set_in_the_code(compiled):
    def mapper(i, names):
        return names[i] in {"a", "an", "the", "of", "to", "in", "it", "is"}, i in {1, 4, 9, 16, 25, 36, 49}

    agree(mapper, range(40), compiled, names=["the", "cat", "is", "i"] * 10)


@pytest.mark.parametrize("key", [7, "é", b"x'", (1, "a")], ids=repr)
def test_a_missing_key_is_named(on, key):
    table = {7: {1: 0}, "é": {"e": 0}, b"x'": {b"x": 0}, (1, "a"): {(1, "b"): 0}}[key]
    with pytest.raises(KeyError) as raised:
        ff.mapreduce(
            lambda i, t, keys: t[keys[i]], ff.sum, range(2), params={"t": table, "keys": [key] * 40}, on=on
        )
    assert type(raised.value) is KeyError
    assert raised.value.args == (key,)


def test_a_missing_key_can_be_caught(compiled):
    def mapper(i, t):
        try:
            return t[i]
        except KeyError:
            return -1

    agree(mapper, range(4), compiled, t={1: 5, 3: 6})


def test_counters_and_defaultdicts(compiled):
    params = {"a": collections.Counter([1, 1, 2]), "b": collections.defaultdict(float, {1: 0.5})}
    found = ff.mapreduce(lambda i, a, b: a[i] + b[i], ff.collect, range(3), params=params, on=compiled)
    assert rows_of(found) == [0.0, 2.5, 1.0]


def test_an_empty_table_takes_any_key(compiled):
    def mapper(i, t, members, names):
        return i in t, names[i] in members, t.get((i, 2), 5), len(members), sum(1 for _ in members)

    agree(mapper, range(2), compiled, t={}, members=set(), names=["a"] * 40)
    with pytest.raises(KeyError):
        ff.mapreduce(lambda i, t: t[i], ff.sum, range(2), params={"t": {}}, on=compiled)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({b"a": 1}, "str is looked up in a table of bytes"),
        ({1: 1}, "str is looked up in a table of numbers"),
        ({"a": 1, 2: 1}, "holds int and str in one place"),
        ({"a": object()}, "holds object"),
        ({"a": 2**64}, "do not fit 64 bits"),
        ({"\ud800": 1}, "not valid Unicode"),
        ({"a": np.zeros(2), "b": np.zeros(3)}, "differ in dtype or shape"),
        (collections.defaultdict(list, a=1), "makes its own values"),
    ],
)
def test_what_cannot_be_looked_up(table, cause):
    with pytest.raises(ff.CompileError, match=cause):
        ff.mapreduce(lambda i, t, keys: t[keys[i]], ff.sum, range(2), params={"t": table, "keys": ["a"] * 40})


def test_new_contents_are_seen_without_new_code(monkeypatch):
    table = {i: float(i) for i in range(300)}
    job = ff.Job(lambda i, t: t.get(i, 1.0), ff.min)

    def least():
        return repr(job(range(400), params={"t": table}))

    assert least() == "0.0"
    monkeypatch.setattr("fanfold.planning.translations.translate", None)
    table[0] = -0.0
    assert least() == "-0.0"
    table.update({399: -5.0, 10**15: -9.0})
    assert least() == "-5.0"


def test_a_value_changed_in_place_is_seen():
    table = {i: [i] for i in range(300)}
    job = ff.Job(lambda i, t: sum(t[i]), ff.sum)
    assert job(range(3), params={"t": table}) == 3
    table[0].append(10)
    assert job(range(3), params={"t": table}) == 13


@pytest.mark.parametrize("wrap", [ff.const, lambda table: table], ids=["const", "plain"])
def test_an_unchanged_table_is_built_once(monkeypatch, wrap):
    built = []
    monkeypatch.setattr(conversion, "column_of", lambda items: built.append(1) or gathering.column_of(items))
    params = {"t": wrap(set(range(0, 999, 3)))}
    for _ in range(3):
        assert ff.mapreduce(lambda i, t: i in t, ff.sum, range(30), params=params) == 10
    assert len(built) == 1


def test_a_dropped_container_is_let_go():
    for _ in range(5):
        conversion.table_for(dict.fromkeys(range(100), "dropped"))
        conversion.table_for(("dropped", *range(100)))
    assert sum("dropped" in built.contents[-1] for built in conversion._recent.values()) == 1


def test_a_key_too_long_to_be_a_constant(compiled):
    key = b"long" * 500
    agree(
        lambda i, t, key: t.get(key, 0) + i,
        range(2),
        compiled,
        t={key: 5, **dict.fromkeys(random_texts(999), 1)},
        key=key,
    )
