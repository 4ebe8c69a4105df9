import numpy as np

NUMBERS = range(-6, 12)
TABLE = np.array([5, 0, -3, 7])


def test_a_handler_skips_a_record(agrees):
    def lookup(n):
        try:
            return 100 // int(TABLE[n])
        except (IndexError, ZeroDivisionError):
            return None

    agrees(lookup, NUMBERS)


def test_the_first_matching_clause_runs(agrees):
    def classify(n):
        step = 0
        try:
            step = 1
            divisor = int(TABLE[n])
            step = 2
            if 10 // divisor < 0:
                raise KeyError(n)
        except ZeroDivisionError:
            step += 10
        except IndexError as error:  # noqa: F841
            step += 20
        except LookupError:
            step += 30
        else:
            step += 40
        finally:
            step *= 2
        return step

    agrees(classify, NUMBERS)


def test_exceptions_leave_loops_calls_and_generators(agrees):
    def reciprocals(n):
        for i in range(n):
            yield 60 // (i - 7)

    def total(n):
        seen = [0]
        try:
            for value in reciprocals(n):
                seen[0] += value + [1 // (n - 3) for _ in range(2)][1]
        except ArithmeticError:
            return -seen[0]
        return seen[0]

    agrees(total, NUMBERS)


def test_a_handler_inside_a_loop(agrees):
    def careful(n):
        for i in range(n):
            try:
                if i == 9:
                    break
                yield np.array([3, 4]).astype(np.uint8)[i % 2] + i * 50, 12 // (i % 3)
            except Exception:
                continue
            yield 0, 0

    agrees(careful, NUMBERS)


def test_what_is_not_caught_keeps_its_message_and_line(fails):
    def partly(n):
        try:
            return 100 // int(TABLE[n])
        except ZeroDivisionError:
            return 0

    text = fails(IndexError, 4, partly, range(9))
    assert "index 4 is out of bounds" in text
    assert f":{partly.__code__.co_firstlineno + 2} " in text


def test_raising_again_and_anew(agrees, fails):
    def inner(n):
        try:
            return 1 // n
        except ZeroDivisionError:
            if n == 0:
                raise

    def outer(n, limit):
        try:
            return inner(n - 2)
        except ZeroDivisionError as error:
            if n > limit:
                raise ValueError(f"bad {n}") from error
            return 99

    agrees(outer, NUMBERS, limit=5)
    assert "bad 2" in fails(ValueError, 2, outer, range(5), limit=0)


def test_a_handler_does_not_hide_the_limit_of_ints(fails):
    def product(n):
        try:
            return n * 2**62 // 3
        except OverflowError:
            return 0

    fails(OverflowError, 2, product, range(4))
