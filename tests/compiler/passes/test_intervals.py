"""Every result that an operation can give is inside the interval predicted for it."""

import itertools
import math
import random

import pytest

from fanfold.compiler.operations import OPERATIONS, evaluate, fit
from fanfold.compiler.passes import intervals
from fanfold.compiler.passes.intervals import Interval
from fanfold.compiler.types import Type

FLOATS = [-math.inf, -3e38, -2.5, -1e-40, -0.0, 0.0, 0.1, 1.0, 7.5, 3e38, math.inf]


def random_operand(rng, type):
    """An interval, and numbers in it."""
    if type.is_float:
        start, stop = sorted(rng.choices(range(len(FLOATS)), k=2))
        numbers, nan = [fit(number, type) for number in FLOATS[start : stop + 1]], rng.random() < 0.3
        return Interval(numbers[0], numbers[-1], nan), numbers + [math.nan] * nan
    reach = rng.choice([2, 8, 255])
    low, high = sorted(rng.randint(max(type.low, -reach), min(type.high, reach)) for _ in range(2))
    return Interval(low, high), [
        fit(n, type) for n in (low, high, *(rng.randint(low, high) for _ in range(6)))
    ]


@pytest.mark.parametrize("opcode", sorted(set(OPERATIONS) - {"select", "convert", "bitcast", "fma"}))
def test_results_are_inside_their_interval(opcode):
    rng, operation, predictions = random.Random(opcode), OPERATIONS[opcode], 0
    types = [type for type in (Type.BOOL, Type.I8, Type.U8, Type.F32) if type.dtype.kind in operation.kinds]
    for type in types * 150:
        operands, numbers = zip(*(random_operand(rng, type) for _ in range(operation.arity)), strict=True)
        result = Type.BOOL if operation.result == "bool" else type
        predict = intervals.float_result if result.is_float else intervals.integer_result
        predicted = (intervals.truth if result is Type.BOOL else predict)(opcode, type, operands)
        if predicted is None:
            continue
        predictions += 1
        for each in itertools.product(*numbers):
            number = evaluate(opcode, type, result, each)
            assert predicted.nan if number != number else predicted.low <= number <= predicted.high, each
    assert predictions or opcode == "copysign"
