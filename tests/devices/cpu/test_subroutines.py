import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.devices.cpu import subroutines
from fanfold.devices.cpu.device import Cpu
from fanfold.devices.interpreter import Interpreter

TEXTS = ["1e3 0.1234567890123 ٤٢", "-1_0.5 2e-320 1e5", "٣.٤ 7"]


def many_calls(text):
    total = sum(float(part) for part in text.upper().split())
    inner = ff.mapreduce(lambda i: float(text[: 1 + 2 * (i % 2)].strip("-_") or "2"), ff.sum, range(5))
    return total, inner, int(text.split()[-1], 16)


@pytest.mark.parametrize("on", [Cpu(), Interpreter()], ids=["called", "inlined"])
def test_calls_in_loops_and_nested_jobs(on):
    expected = ff.mapreduce(many_calls, ff.collect, TEXTS, on="python")
    assert_same_bits(ff.mapreduce(many_calls, ff.collect, TEXTS, on=on), expected)


def test_a_new_kernel_does_not_compile_the_parser_again(monkeypatch):
    assert ff.mapreduce(lambda text: float(text), ff.sum, [b"1e3"], on="cpu") == 1000
    subroutines.loaded.cache_clear()
    monkeypatch.setattr(subroutines, "_source", None)
    assert ff.mapreduce(lambda text: -float(text), ff.sum, [b"1e3"], on="cpu") == -1000
