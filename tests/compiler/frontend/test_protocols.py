"""Python's rules for special methods and subclasses, on the caller's objects and on their stand-ins."""

import collections
import dataclasses
import enum
import pathlib
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import fanfold as ff


def agree(mapper):
    found = ff.mapreduce(mapper, ff.collect, range(3), on="cpu")
    assert [each.tolist() for each in found] == [
        list(each) for each in zip(*map(mapper, range(3)), strict=True)
    ]


@dataclasses.dataclass
class Metres:
    size: int

    def __add__(self, other):
        return Metres(self.size + other.size) if isinstance(other, Metres) else NotImplemented

    def __iadd__(self, other):
        return NotImplemented


class Exact(Metres):
    def __radd__(self, other):
        return Metres(-1)


class Margin:
    def __radd__(self, other):
        return Metres(other.size + 100)


class Folded(dict):
    def __getitem__(self, key):
        return super().__getitem__(key.lower())

    def get(self, key, default=None):
        return super().get(key.lower(), default)

    def __contains__(self, key):
        return super().__contains__(key.lower())


def test_an_operand_that_declines_leaves_the_operation_to_the_other():
    def sizes(n):
        total = Metres(n)
        total += Margin()
        return total.size, (total + Exact(n)).size, total == n, total != Exact(n), total in [n, Metres(101)]

    agree(sizes)


def test_a_tables_lists_and_tuples_are_equal_as_in_python():
    lists, tuples = {0: [1, 2], 1: [1], 2: []}, {0: (1, 2), 1: (1,), 2: ()}
    agree(lambda n: (lists[n] == [1], lists[n] != lists[0], tuples[n] in {(1, 2), ()}, tuples[n] == lists[n]))


def test_a_table_is_of_its_containers_class():
    large, members, words = dict.fromkeys(range(300), 1), {1, 2}, ("a",) * 40
    counts = collections.Counter("ab")
    classes = (large, dict), (members, set), (members, dict), (words, tuple), (counts, collections.Counter)
    agree(lambda n: tuple([isinstance(container, cls) for container, cls in classes]))


def test_zip_takes_a_tables_keys_values_and_items_in_order():
    large = {key: key + 1 for key in reversed(range(2000))}

    def sums(n):
        together = zip(range(n, 1500), large, large.values(), large.items(), strict=False)
        return (sum(place * key + value * item[1] for place, key, value, item in together),)

    agree(sums)


def test_dicts_and_a_tables_tuples_reverse():
    small, large = {3: 0, 1: 0}, dict.fromkeys(range(300), 5)
    agree(lambda n: (next(iter(reversed(small))), next(reversed(large)), next(reversed(large.values()))))
    tuples = {0: (1, 2), 1: (3,), 2: (4, 5, 6)}
    agree(lambda n: (next(reversed(tuples[n])),))


def test_an_empty_tables_views_are_false():
    empty = {}
    agree(lambda n: (n in empty, bool(empty.keys()), bool(empty.values()), bool(empty.items())))


def test_a_constant_key_that_is_missing_gets_the_dicts_default():
    counts, sums = collections.Counter("aab"), collections.defaultdict(float, a=1.5)
    agree(lambda n: (counts["a"], counts["z"] + n, "z" in counts, sums["z"]))


@pytest.mark.parametrize(
    "mapper",
    [lambda n, d: d["A"], lambda n, d: d.get("A"), lambda n, d: "A" in d, lambda n, d: d["AB"[n]]],
    ids=["item", "get", "in", "varying"],
)
def test_a_dicts_own_way_to_find_keys_is_not_ignored(mapper):
    with pytest.raises(ff.CompileError, match="has its own __getitem__, get or __contains__"):
        ff.mapreduce(mapper, ff.sum, range(2), params={"d": Folded(a=1, b=2)}, on="cpu")


def test_a_key_that_such_a_dict_holds_can_be_read():
    sizes = Folded(a=1)
    agree(lambda n: (sizes["a"] + n,))


def test_constant_text_repeats_and_takes_the_least_step():
    agree(lambda n: ("é" * n, n * b"ab", "abc"[n :: -(2**63)]))


def test_zones_are_equal_by_offset_and_cannot_leave_the_calendar():
    agree(lambda n: (timezone(timedelta(hours=n)) == UTC, timezone(timedelta(hours=n)) == n))
    last = datetime(9999, 12, 31, 23, tzinfo=UTC)
    with pytest.raises(OverflowError, match="date value out of range"):
        ff.mapreduce(lambda n: last.astimezone(timezone(timedelta(hours=n))).year, ff.max, range(2), on="cpu")


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Share(float):
    def is_integer(self):
        return self > 0.25


class Shortened(list):
    def __len__(self):
        return 20

    def __contains__(self, item):
        return item == 1


class Doubling:
    def __init__(self, size):
        self.size = size

    def __getattribute__(self, name):
        return 2 * object.__getattribute__(self, name)


class Blank:
    def __init__(self, size):
        self.size = size

    def __eq__(self, other):
        return other is None and self.size == 0


def test_a_number_of_a_subclass_keeps_its_attributes_and_unary_operators():
    half = Share(0.5)
    agree(lambda n: (~Access.READ + n, n & Access.WRITE, Access.WRITE.value, Access.READ.name))
    agree(lambda n: (half.is_integer(), half.real * n, isinstance(half, Share)))


def test_a_long_list_of_a_subclass_keeps_its_special_methods():
    numbers = Shortened(range(100))
    agree(lambda n: (len(numbers), n in numbers, sum(numbers)))


@pytest.mark.parametrize("size", [3, 100])
def test_a_loop_over_a_tuple_sees_the_items_that_it_stores(size):
    class Sevens(tuple):
        def __getitem__(self, index):
            return 7

    numbers = Sevens(range(size))
    agree(lambda n: (numbers[n], sum(numbers), sum(place * x for place, x in enumerate(numbers))))


def test_an_objects_own_way_to_get_attributes_is_followed():
    agree(lambda n: (Doubling(n).size,))


def test_an_object_may_equal_none():
    blank, path, nothing = Blank(0), pathlib.Path(), None
    agree(lambda n: (Blank(n) == nothing, nothing != Blank(n), Metres(n) == nothing))
    agree(lambda n: (blank == nothing, blank != nothing, path == nothing))


@pytest.mark.parametrize("use", [len, lambda r: r[-1], lambda r: r[::-1][0]], ids=["len", "last", "slice"])
def test_the_end_of_a_vast_range_is_not_guessed(use):
    with pytest.raises(OverflowError, match="the length of this range"):
        ff.mapreduce(lambda n: use(range(-1 - n, 2**63 - 1)), ff.sum, range(2), on="cpu")


def test_the_start_of_a_vast_range_can_be_read():
    top = 2**63 - 1
    agree(lambda n: (range(-9, top)[n], sum(range(-n, top)[1:3]), len(range(n, top))))


def test_a_constant_set_of_numbers_has_pythons_order():
    agree(lambda n: (next(x + n for x in {10, 9, 100}),))
    for members in (frozenset([0, 8]), frozenset([8, 0])):
        agree(lambda n, members=members: (next(iter(members)),))


def test_a_counter_that_the_record_picks_keeps_its_default():
    few = [collections.Counter("ab"), collections.Counter("aab"), collections.Counter("abb")]
    by_number = dict(enumerate(few))
    agree(lambda n: (few[n]["z"], few[n]["azb"[n]], by_number[n]["z"], by_number[n]["a"]))
    agree(lambda n: ([each for each in few if each["a"] > n % 2].pop()["z"],))
    mixed = [few[0], dict(few[1])]
    assert ff.mapreduce(lambda n: mixed[n]["z"], ff.sum, range(1), on="cpu") == 0
    with pytest.raises(KeyError):
        ff.mapreduce(lambda n: mixed[n]["z"], ff.sum, range(2), on="cpu")


@pytest.mark.parametrize(
    ("mapper", "key"), [(lambda n: {"a": n}["b"] if n else 0, "b"), (lambda n: {0: n}[n], 1)]
)
def test_a_key_error_holds_the_key(mapper, key):
    with pytest.raises(KeyError) as caught:
        ff.mapreduce(mapper, ff.sum, range(2), on="cpu")
    assert caught.value.args == (key,)


def test_a_constant_number_outside_params_is_a_number_in_plain_python():
    two, half = ff.const(2), ff.const(0.5)
    agree(lambda n: (n == two, 7 % two, two * half - n, len(range(two)), np.float32(0.1) * n * half))
    agree(lambda n: (ff.math.exp(half),))
