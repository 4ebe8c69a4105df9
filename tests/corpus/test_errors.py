import numpy as np
import pytest


class TooLarge(ValueError):
    pass


def test_raise_formats_its_message(fails):
    def limited(x, limit):
        if x > limit:
            raise TooLarge(f"{x:.2f} is over {limit!r} at {(int(x), 1)} ({np.float32(x)!r})")
        return x

    text = fails(TooLarge, 81, limited, [n / 2 for n in range(200)], limit=40)
    assert "40.50 is over 40 at (40, 1) (np.float32(40.5))" in text
    assert f"test_errors.py:{limited.__code__.co_firstlineno + 2}" in text


def test_raising_a_class(fails):
    def mapper(n):
        if n == 4:
            raise NotImplementedError
        return n

    fails(NotImplementedError, 4, mapper, range(9))


@pytest.mark.parametrize("rewritten_by_pytest", [True, False])
def test_assert(fails, rewritten_by_pytest):
    def checked(n):
        assert n >= 0 and (n < 70 or n % 7), f"bad {n}"
        assert n != 50
        return n

    if not rewritten_by_pytest:
        source = (
            "def checked(n):\n assert n >= 0 and (n < 70 or n % 7), f'bad {n}'\n assert n != 50\n return n"
        )
        exec(source, namespace := {})
        checked = namespace["checked"]
    assert "bad 70" in fails(AssertionError, 10, checked, range(60, 200))
    fails(AssertionError, 50, checked, range(200))


def test_the_lowest_record_wins_whichever_line_fails(fails):
    def two_faults(n, table):
        return table[n] + 1 // (n - 2)

    fails(ZeroDivisionError, 2, two_faults, range(40), table=np.arange(5))


def test_an_error_in_a_callee_names_its_line(fails):
    def reciprocal(n):
        return 1 // n

    text = fails(ZeroDivisionError, 3, lambda n: sum(reciprocal(i - 2) for i in range(n)), range(9))
    assert f"test_errors.py:{reciprocal.__code__.co_firstlineno + 1}" in text


def test_a_path_that_no_record_takes_does_not_fail(agrees):
    agrees(
        lambda n, empty, zero: empty[0] // zero if n > 100 else n, range(50), empty=np.zeros(0, int), zero=0
    )


def test_a_mapper_that_always_raises(fails):
    def broken(n):
        raise RuntimeError("unfinished")

    assert "unfinished" in fails(RuntimeError, 0, broken, range(3))
