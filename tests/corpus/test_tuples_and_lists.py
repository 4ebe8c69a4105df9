import numpy as np
import pytest

import fanfold as ff

NUMBERS = range(20)


def test_unpacking_and_slicing(agrees):
    def shuffle(n):
        first, *middle, (x, y) = n, n + 1, n + 2, (n * 2, 0.5)
        whole = (first, *middle) + (x,) * 2
        return whole[::-2], whole[-1], len(whole), y

    agrees(shuffle, NUMBERS)


def test_tuples_compare_item_by_item(agrees):
    agrees(
        lambda a, b: ((a, b) < (b, 1), (a, b) == (1, 2), (a,) <= (a, b), max((a, b), (b, a))),
        ff.product(*[range(3)] * 2),
    )


def test_run_time_indexes(agrees):
    def choose(n):
        days = (31, 28, 31, 30, 31, 30, 31)
        steps = [(0, 1), (1, 0), (0, -1), (-1, n), (n, n)]
        return days[n % 14 - 7], steps[n % 5], (n, 2, 3)[n % 3], (n, 1, 2, 3, -n, 5)[n % 6]

    agrees(choose, NUMBERS)


@pytest.mark.parametrize("length", [3, 10, 100])
def test_a_list_of_counters(agrees, length):
    def tally(n, length):
        counts = [0] * length
        for i in range(n):
            counts[i * i % length] += i
        return counts[0], counts[1], counts[-1], max(counts), counts.index(max(counts)), counts.count(0)

    agrees(tally, NUMBERS, length=length)


def test_a_list_of_ints_takes_floats(agrees):
    def tally(n):
        totals = [0] * 8
        for i in range(n + 1):
            totals[i % 8] += i / 4
        return totals[0], totals[n % 8]

    agrees(tally, NUMBERS)


def test_a_permutation_of_256(agrees):
    def scramble(key):
        state, j = list(range(256)), 0
        for i in range(256):
            j = (j + state[i] + key) % 256
            state[i], state[j] = state[j], state[i]
        return state[0], state[state[key]]

    agrees(scramble, range(5))


def test_aliases_see_changes(agrees):
    def bump(items, n):
        if n % 2:
            items[n % 6] += n

    def mapper(n):
        items = alias = [1, 2, 3, 4, 5, 6]
        copy = items[:]
        bump(alias, n)
        items += [7]
        return tuple(items), tuple(copy)

    agrees(mapper, NUMBERS)


def test_comprehensions_and_appends(agrees):
    def build(n):
        squares = [i * i + n for i in range(50)]
        grid = [[n] * 2 for _ in range(2)]
        grid[1][0] = 5
        chosen = []
        for i in range(40):
            chosen.append(squares[i] % 7)
        return squares[n], chosen.pop(), chosen[n], grid[0][0], grid[1][0], tuple(x + 1 for x in grid[1])

    agrees(build, NUMBERS)


def test_a_list_rebuilt_in_a_loop(agrees):
    def evolve(n):
        state = [1, 0, 2]
        for _ in range(n):
            state = [state[1] + state[2], state[0], state[2] + 1]
            state[0] %= 50
        return tuple(state)

    agrees(evolve, NUMBERS)


def test_two_rows_swap(agrees):
    def distance(word, other):
        previous, current = list(range(len(other) + 1)), [0] * (len(other) + 1)
        for i, letter in enumerate(word):
            current[0] = i + 1
            for j in range(len(other)):
                current[j + 1] = min(
                    previous[j + 1] + 1, current[j] + 1, previous[j] + int(letter != other[j])
                )
            previous, current = current, previous
        return previous[-1]

    rng = np.random.default_rng(7)
    agrees(distance, rng.integers(0, 3, (5, 18)), other=rng.integers(0, 3, 40))


def test_sorting(agrees):
    def order(row):
        items = row.tolist()
        by_size = sorted(enumerate(items), key=lambda pair: abs(pair[1]), reverse=True)
        items.sort()
        return tuple(items), by_size[0], by_size[-1]

    agrees(order, np.random.default_rng(8).integers(-4, 5, (12, 5)))


@pytest.mark.parametrize(
    "table", [[3, 1, 4, 1, 5], list(range(100, 0, -1)), tuple(i / 8 for i in range(50)), b"fanfold"]
)
def test_sequences_as_params(agrees, table):
    agrees(
        lambda n, table: (table[n % len(table)], table[-1], sum(table), sum(table[1:3])), NUMBERS, table=table
    )


def test_an_index_out_of_range_raises(fails):
    fails(IndexError, 3, lambda n: [1, 2, n][n], NUMBERS)
    fails(IndexError, 5, lambda n: (1, 2)[2] if n == 5 else 0, NUMBERS)
    fails(IndexError, 11, lambda n: ([0.5] * 10)[-n], NUMBERS)


def test_reversed_sees_changes(agrees):
    def carry(n):
        digits, total = [n, 2, 3], 0
        for place, digit in enumerate(reversed(digits)):
            digits[0] += place
            total = total * 10 + digit
        return total

    agrees(carry, NUMBERS)
