"""Python's rules for special methods and subclasses, on the caller's objects and on their stand-ins."""

import collections
import dataclasses
from datetime import UTC, datetime, timedelta, timezone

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
