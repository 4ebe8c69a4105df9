import numpy as np

import fanfold as ff


def test_while(agrees):
    def collatz(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    agrees(collatz, range(1, 80))


def test_while_with_break_continue_and_else(agrees):
    def wander(n):
        total = 0
        while n > 0 and total < 200:
            n -= 1
            if n % 3 == 0:
                continue
            if n == 17:
                break
            total += n
        else:
            total = -total
        return total, n

    agrees(wander, range(40))


def test_while_true(agrees):
    def root(n):
        guess = n
        while True:
            better = (guess + n // guess) // 2
            if better >= guess:
                return guess
            guess = better

    agrees(root, range(1, 70))


def test_ranges_of_every_direction(agrees):
    def summary(start, stop, step):
        steps, total, last = range(start, stop, step), 0, -99
        for last in steps:
            total += last
        return total, last, len(steps), sum(steps[1::2]), sum(i * n for i, n in enumerate(reversed(steps)))

    agrees(summary, ff.product([-7, 0, 9], [-8, 0, 10], [-3, -1, 1, 4]))


def test_a_range_at_the_edge_of_int(agrees):
    agrees(lambda step: sum(1 for _ in range(-(2**63), 2**63 - 1, step)), [2**62, 2**63 - 1])


def test_for_with_break_and_else(agrees):
    def smallest_factor(n):
        for factor in range(2, n):
            if n % factor == 0:
                break
        else:
            factor = n
        return factor

    agrees(smallest_factor, range(2, 70))


def test_return_from_nested_loops(agrees):
    def two_squares(n):
        for a in range(n):
            for b in range(a + 1):
                if a * a + b * b == n:
                    return a, b
                if a * a + b * b > n:
                    break
        return -1, -1

    agrees(two_squares, range(45))


def test_long_bodies_with_far_jumps(agrees):
    body = "        total = (total * 3 + j) % 1009\n" * 60
    loops = f"    for j in range(n):\n{body}    while j > 0:\n        j -= 2\n{body}"
    exec(f"def mapper(n):\n    total = j = 0\n{loops}    return total", namespace := {})
    agrees(namespace["mapper"], range(4))


def test_deeply_nested_loops(agrees):
    loops = "".join(f"{' ' * depth}for _ in range(n):\n" for depth in range(1, 15))
    exec(f"def mapper(n):\n total = 0\n{loops}{' ' * 15}total += 0.5; yield total", namespace := {})
    agrees(namespace["mapper"], range(2))


def test_variables_swap(agrees):
    def fibonacci(n):
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return a

    agrees(fibonacci, range(40))


def test_a_total_that_starts_as_an_int(agrees):
    def total_of(row):
        total = 0
        for x in row:
            total += x
        return total

    agrees(total_of, np.random.default_rng(5).random((9, 50), np.float32))


def test_enumerate_and_zip(agrees):
    def weigh(row, weights):
        total = 0.0
        for index, (x, w) in enumerate(zip(row, weights, strict=False), 1):
            total += index * x * w
        return total

    rows = np.random.default_rng(6).random((9, 5))
    agrees(weigh, rows, weights=np.arange(4.0))
    agrees(weigh, rows, weights=(1, 2.5, np.float32(3)))


def test_strict_zip(fails):
    fails(ValueError, 0, lambda n, a: sum(x * y for x, y in zip(a, a[n:], strict=True)), [1], a=np.ones(3))


def test_each_step_over_a_tuple_may_have_another_type(agrees):
    def first_large(x):
        for function in (abs, lambda v: v * v, lambda v: v + 100):
            if function(x) > 5:
                return function(x) + 1
        return 0

    agrees(first_large, range(-8, 8))


def test_generator_expressions(agrees):
    def reductions(n):
        return (
            sum(i * j for i in range(n) for j in range(i) if j % 2),
            min((i - 4) ** 2 for i in range(n + 1)),
            max((i % 5 for i in range(n)), default=-1),
            max(range(n + 1), key=lambda i: i * 7 % 10),
            any(10 // (5 - i) > 4 for i in range(n)),
            all(i < 6 for i in range(n)),
            sum(map(abs, filter(lambda i: i % 3, range(-n, n)))),
        )

    agrees(reductions, range(12))


def test_the_minimum_of_nothing_raises(fails):
    fails(ValueError, 2, lambda n: min(i for i in range(n)), [2, 1, 0])


def test_a_rejection_sampler(agrees):
    def in_disc(rng):
        tries = 0
        while True:
            x, y = rng.uniform(-1, 1), rng.uniform(-1, 1)
            tries += 1
            if x * x + y * y < 0.3:
                return x, tries, rng.standard_normal()

    agrees(in_disc, ff.trials(40, seed=3))
