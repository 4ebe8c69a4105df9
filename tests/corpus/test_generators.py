import numpy as np

import fanfold as ff


def digits(n):
    while n:
        yield n % 10
        n //= 10


def test_values_come_in_record_order(agrees):
    agrees(digits, range(0, 3000, 37))


def test_several_yields(agrees):
    def spread(n):
        yield n, 0.5
        if n % 2:
            yield None
            return
        for i in range(n % 5):
            yield i, n / 4

    agrees(spread, range(40))


def test_yields_of_different_types_are_promoted(collect):
    def mixed(n):
        yield n
        yield n / 2

    assert collect(mixed, range(3)).tolist() == [0.0, 0.0, 1.0, 0.5, 2.0, 1.0]


def test_yield_from(agrees):
    def chained(n, extra):
        yield from digits(n)
        yield from range(n % 3)
        yield from extra

    agrees(chained, range(0, 500, 23), extra=np.array([7, 8]))


def test_a_loop_over_a_generator(agrees):
    def until_seven(n):
        total = 0
        for place, digit in enumerate(digits(n)):
            if digit == 7:
                break
            if digit == 0:
                continue
            if digit == 9:
                return -place
            total += digit
        else:
            total += 1000
        return total

    agrees(until_seven, range(0, 9000, 61))


def test_a_generator_inside_a_loop_over_itself(agrees):
    agrees(lambda n: sum(a * b for a in digits(n) for b in digits(a * n)), range(0, 900, 41))


def test_a_mapper_may_return_a_generator(agrees):
    agrees(
        lambda n: (digit * digit for digit, _ in zip(digits(n), range(2), strict=False)), range(0, 900, 41)
    )


def test_a_deciding_value_ends_its_record(compiled):
    def then_fail(n):
        yield n == 3
        yield 1 // (n - 3) > 5

    assert ff.mapreduce(then_fail, ff.any, range(10), on=compiled) is True
