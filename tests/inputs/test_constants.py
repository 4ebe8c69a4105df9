from dataclasses import dataclass

import numpy as np
import pytest

import fanfold as ff


@dataclass
class Model:
    weights: np.ndarray
    bias: float


def test_a_snapshot_does_not_follow_its_original(on):
    values, model = np.arange(3.0), Model(np.ones(3), 0.5)
    inputs, params = (ff.const(values), ff.const([0, 1, 2])), {"model": ff.const(model)}
    values[:] = model.weights[:] = model.bias = 9
    value = ff.mapreduce(
        lambda x, i, model: x * model.weights[i] + model.bias, ff.sum, *inputs, params=params, on=on
    )
    assert value == 4.5


def test_each_constant_number_gives_its_own_value(on):
    job = ff.Job(lambda i, k: i * k, ff.sum)
    for k in (2, 3, 2.5, 2):
        assert job(range(4), params={"k": ff.const(k)}, on=on) == 6 * k


def test_a_constant_number_folds_into_the_kernel():
    job = ff.Job(lambda i, k: i ^ k, ff.sum)
    assert "987654" in job.explain(range(4), params={"k": ff.const(987654)})
    assert "987654" not in job.explain(range(4), params={"k": 987654})


def test_a_constant_inside_a_tuple(on):
    params = {"pair": (ff.const(2), 3)}
    assert ff.mapreduce(lambda i, pair: pair[0] * pair[1], ff.sum, range(2), params=params, on=on) == 12


def test_arrays_are_read_only_at_any_depth():
    original = np.zeros(2)
    snapshot = ff.const({"models": (Model(original, 0.0),)})
    assert original.flags.writeable
    assert not snapshot.value["models"][0].weights.flags.writeable
    assert ff.const(snapshot) is snapshot


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ((np.ma.array([1]),), "masked array"),
        (ff.batches([]), "cannot hold ff.batches"),
        ((i for i in range(2)), "cannot copy this generator"),
    ],
)
def test_what_cannot_be_constant(value, cause):
    with pytest.raises(ff.Error, match=cause):
        ff.const(value)
