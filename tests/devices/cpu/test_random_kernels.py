import pytest
from cpu_sketches import SHAPES, assert_agree_around_failures, on_cpu
from random_programs.kernels import RECORDS, random_kernel

from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import Plan


@pytest.mark.parametrize("seed", range(30))
def test_random_kernels_agree_with_the_interpreter(seed):
    plan = Plan(*random_kernel(seed), None)
    reference, program = Interpreter().load(plan), on_cpu(plan, SHAPES[seed % len(SHAPES)])
    assert_agree_around_failures(program, reference, RECORDS)
