"""f-strings, str() and repr() of run-time values make messages, and are refused anywhere else."""

from datetime import date

import pytest

import fanfold as ff


@pytest.mark.parametrize(
    "mapper",
    [
        lambda n: str(date(2024, 1, n)),
        lambda n: f"{date(2024, 1, n):%Y-%m}",
        lambda n: f"day {[n]}" + "!",
        lambda n: f"{'a' if n > 1 else None}",
        lambda n: len(repr(date(2024, 1, n))),
        lambda n: str(n) == "1",
        lambda n: f"{n}" != "1",
        lambda n: str(n) in ("1", "2"),
    ],
)
def test_only_a_message_can_be_formatted(collect, mapper):
    with pytest.raises(ff.CompileError, match="serves only as the message"):
        collect(mapper, range(1, 4))


def test_a_message_can_be_added_to(fails):
    def mapper(word, n):
        message = word + f" has {n}"
        message += " of " + str(n / 2)
        raise ValueError(message)

    assert "it has 3 of 1.5" in fails(ValueError, 0, mapper, ["it"], [3])
