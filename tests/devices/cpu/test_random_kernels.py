import pytest
from cpu_sketches import SHAPES, on_cpu, run
from random_programs.kernels import RECORDS, random_kernel

from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Plan


@pytest.mark.parametrize("seed", range(30))
def test_random_kernels_agree_with_the_interpreter(seed):
    plan = Plan(*random_kernel(seed), None)
    reference, program = Interpreter().load(plan), on_cpu(plan, SHAPES[seed % len(SHAPES)])
    start = 0
    while start < RECORDS:
        expected = run(reference, [(start, RECORDS)])
        assert run(program, [(start, RECORDS)]) == expected
        failing = expected[0] if isinstance(expected, tuple) else RECORDS
        assert run(program, [(start, failing)]) == run(reference, [(start, failing)])
        start = failing + 1
