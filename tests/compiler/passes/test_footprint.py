import numpy as np
import pytest

import fanfold as ff
from fanfold.compiler import interpreter, ir
from fanfold.compiler.passes import optimize
from fanfold.compiler.passes.footprint import Footprint, extent
from fanfold.devices.interpreter import Interpreter

NUMBERS = np.arange(200.0)
ROWS = NUMBERS.reshape(50, 4)
WIDE = np.arange(5000.0).reshape(50, 100)
RECORDS = np.zeros(50, [("a", "u1"), ("b", "f8")])


def plan_of(mapper, *inputs, reducer=ff.sum, **params):
    plans = []

    class Spy(Interpreter):
        def load(self, plan):
            plans.append(plan)
            return super().load(plan)

    ff.Job(mapper, reducer).explain(*inputs, params=params, on=Spy())
    return plans[0]


def total(row):
    result = 0.0
    for x in row:
        result += x
    return result


def choice(i, *, a):
    return a[i + 3 if i % 2 else i]


CASES = {
    "elements": (lambda x: x, [NUMBERS], {}, [range(80, 160)]),
    "reversed": (lambda x: x, [NUMBERS[::-1]], {}, [range(-152, -72)]),
    "strided": (lambda x: x, [NUMBERS[::3]], {}, [range(240, 464)]),
    "rows": (lambda row: row[1] + row[2], [ROWS], {}, [range(328, 632)]),
    "long rows": (total, [WIDE], {}, [range(8000, 16000)]),
    "columns": (lambda row: row[0] + row[1], [np.asfortranarray(ROWS)], {}, [range(80, 560)]),
    "a field": (lambda record: record.b, [RECORDS], {}, [range(90, 172), range(90, 179)]),
    "a stencil": (lambda i, *, a: a[i - 1] + a[i + 1], [range(1, 99)], {"a": NUMBERS}, [range(80, 176)]),
    "a choice": (choice, [range(50)], {"a": NUMBERS}, [range(80, 184)]),
    "a gather": (lambda x, *, a: a[int(x)], [NUMBERS], {"a": NUMBERS + 1}, [range(80, 160), range(1600)]),
    "a product": (lambda x, y: x * y, [ff.product(NUMBERS, NUMBERS)], {}, [range(8), range(80, 160)]),
    "a product that wraps": (
        lambda x, y: x * y,
        [ff.product(NUMBERS, NUMBERS[:7])],
        {},
        [range(8, 24), range(56)],
    ),
    "texts": (lambda text: text[0], [[b"abc"] * 50], {}, [range(30, 60), range(80, 168)]),
    "a nested job": (lambda row: ff.mapreduce(lambda x: x, ff.sum, row), [WIDE], {}, [range(8000, 16000)]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_footprint_is_tight_and_holds_every_load(case, monkeypatch):
    mapper, inputs, params, expected = CASES[case]
    plan = plan_of(mapper, *inputs, **params)
    reached = Footprint(plan.kernel).of(plan.arguments, 10, 20)
    assert set(reached.values()) - {range(0)} == set(expected)

    loads, load = [], interpreter.Machine.load

    def spy(machine, buffer, index):
        if isinstance(buffer, ir.Array):
            loads.append((plan.kernel.arguments.index(buffer), index * buffer.unit, buffer.type.bits // 8))
        return load(machine, buffer, index)

    monkeypatch.setattr(interpreter.Machine, "load", spy)
    for kernel in plan.kernel, optimize(plan.kernel):
        machine = interpreter.Machine(kernel, plan.arguments, lambda: None)
        for position in range(10, 20):
            machine.record(position)
    assert loads
    assert all(first in reached[place] and first + size - 1 in reached[place] for place, first, size in loads)


def test_a_reducer_may_read_all_of_its_arrays():
    table = np.arange(9)
    plan = plan_of(
        lambda i: i % 3, range(50), reducer=ff.reducer(lambda a, b: table[3 * a + b] % 3 * 0 + max(a, b), 0)
    )
    footprint = Footprint(plan.kernel)
    assert [footprint.of(plan.arguments, 0, 1)[place] for place in footprint.folded] == [range(72)]


def test_extents():
    assert extent(ROWS[::-1, 1:3]) == range(-49 * 32, 16)
    assert extent(np.broadcast_to(1.0, 9)) == range(8)
    assert not extent(ROWS[:0])
