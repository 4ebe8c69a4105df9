import pytest

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.scheduling.pace import SPAN_SECONDS, Pace, cost_of


def sizes_at(rate, count, workers, even, remembered=0.0):
    pace, sizes, total = Pace(remembered, even), [], count
    while count:
        sizes.append(min(max(pace.span_size(total, count, 1 / workers), 1), count))
        pace.measure(sizes[-1], 1e-5 + sizes[-1] / rate)
        count -= sizes[-1]
    return sizes


@pytest.mark.parametrize("rate", [1e3, 1e6, 1e10])
@pytest.mark.parametrize("even", [True, False])
def test_spans_grow_to_the_target_and_shrink_at_the_end(rate, even):
    sizes = sizes_at(rate, int(rate * 2), workers=4, even=even)
    assert sizes[0] == 1
    assert max(sizes) == pytest.approx(rate * SPAN_SECONDS, rel=0.1)
    assert max(sizes[-3:]) <= max(rate * 0.001, 1)


def test_a_short_job_takes_few_spans():
    assert len(sizes_at(1e9, 2 * 10**7, workers=2, even=True, remembered=1e9)) <= 12


def kernel_with_loops(*counts):
    position = ir.Value(Type.I64)
    body = ir.Block((ir.Op(ir.Value(Type.I64), "neg", (position,)),))
    for count in counts:
        body = ir.Block((ir.Loop((), count, ir.Value(Type.I64), (), (), body),))
    return ir.Kernel("loops", position, (), (), body)


def test_an_endless_loop_with_nothing_in_it_has_no_cost():
    loop = ir.Loop((), None, ir.Value(Type.I64), (), (), ir.Block((), (ir.Constant(Type.BOOL, number=True),)))
    assert cost_of(ir.Kernel("spin", ir.Value(Type.I64), (), (), ir.Block((loop,)))) is None


def test_only_short_constant_loops_have_a_cost():
    hundred = ir.Constant(Type.I64, number=100)
    assert 10**4 <= cost_of(kernel_with_loops(hundred, hundred)) < 2 * 10**4
    assert cost_of(kernel_with_loops(hundred, hundred, hundred)) is None
    assert cost_of(kernel_with_loops(None)) is None
    assert cost_of(kernel_with_loops(ir.Value(Type.I64))) is None
