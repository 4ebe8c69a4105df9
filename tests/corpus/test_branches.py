import numpy as np

import fanfold as ff

NUMBERS = range(-20, 50)


def test_if_elif_else(agrees):
    def classify(n):
        if n < 0:
            kind = 1
        elif n % 2:
            kind = 2
            if n > 30:
                kind += n
        else:
            kind = 3
        return kind * 10

    agrees(classify, NUMBERS)


def test_early_return(agrees):
    def classify(n):
        if n < 0:
            return -1
        if n % 3 == 0:
            if n % 5 == 0:
                return 15
            n += 100
        return n

    agrees(classify, NUMBERS)


def test_short_circuits_guard_what_follows(agrees):
    def guarded(n, table):
        if n != 0 and 100 // n > 5 and not (n > 9 or table[n] > 2):
            return 1
        return 2 if 0 <= n < len(table) and table[n] else 3

    agrees(guarded, NUMBERS, table=np.arange(10) % 4)


def test_and_or_give_their_operands(agrees):
    agrees(lambda a, b: (a or b, a and b, (a or b) and 7, not a), ff.product(range(3), range(3)))


def test_membership(agrees):
    def member(n, chosen):
        return (
            n in (1, 5),
            n not in [2, 3],
            n in {4, 6},
            n in range(3, 40, 4),
            n in chosen,
            (n, 1) in [(2, 1)],
        )

    agrees(member, NUMBERS, chosen=np.array([7, -2]))


def test_match_on_constants(agrees):
    def name(n):
        match n % 5:
            case 0:
                return 10
            case 1 | 2 if n > 0:
                return 20
            case _:
                return 30

    agrees(name, NUMBERS)


def test_walrus(agrees):
    agrees(lambda n: square if (square := n * n) > 50 else -square, NUMBERS)


def test_numbers_are_promoted_where_paths_join(collect):
    x = np.float32([-1.5, 0.1])
    values = collect(lambda v: max(v, 0), x)
    assert values.dtype == np.float32
    assert values.tolist() == [0, x[1]]
    assert collect(lambda n: 0.5 if n else 1, [0, 1]).tolist() == [1.0, 0.5]
    assert collect(lambda b: b if b else -1, np.uint8([0, 200])).tolist() == [-1, 200]


def test_paths_join_in_the_same_place_in_every_python(collect):
    scaled = collect(lambda x, scale: (x if x else 0.1) * scale, np.float32([0]), np.ones(1))
    assert scaled.tolist() == [float(np.float32(0.1))]


def test_none_emits_nothing(agrees):
    def odd_only(n):
        if n % 2:
            return n, n / 2

    agrees(odd_only, NUMBERS)


def test_a_variable_may_be_none(agrees):
    def best(row):
        found = None
        for index, x in enumerate(row):
            if x > 0 and (found is None or x < found[1]):
                found = index, x
        return found[0] if found else -1, found == None  # noqa: E711

    agrees(best, np.random.default_rng(4).normal(-1, 1, (30, 3)))
    agrees(best, np.random.default_rng(4).normal(-2, 1, (30, 40)))


def test_none_is_not_a_number(fails):
    fails(TypeError, 2, lambda n: (n if n < 2 else None) + 1, range(5))


def test_a_variable_may_be_set_on_one_path_only(agrees, fails):
    def halve(n, limit):
        if n % 2 == 0:
            half = n // 2
        if n % 4 == 0 or n > limit:
            return half

    agrees(halve, NUMBERS, limit=100)
    assert "'half'" in fails(UnboundLocalError, 11, halve, range(20), limit=10)


def test_a_variable_that_is_not_used_may_change_kind(agrees):
    def reuse(n):
        if n > 3:
            scratch = n, n
            total = sum(scratch)
        else:
            scratch = n
            total = scratch
        return total

    agrees(reuse, NUMBERS)


def test_a_long_chain_of_branches(agrees):
    source = "def ladder(n):\n" + "".join(f"    if n == {i}:\n        return {i * i}\n" for i in range(60))
    namespace = {}
    exec(source, namespace)
    agrees(namespace["ladder"], NUMBERS)
