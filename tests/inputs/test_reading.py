import pathlib

import numpy as np
import pytest

import fanfold as ff


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((), "at least one input"),
        ((np.ones(3), range(4), ff.trials()), "unequal lengths: 3, 4"),
        ((np.array(1.0),), "0-d array"),
        ((1000,), r"a single int is not an input.*range\(n\)"),
        ((np.float32(1),), "a single float32 is not an input"),
        (("text",), "a str is not an input"),
        ((pathlib.PurePosixPath("data.txt"),), "PurePosixPath is not an input"),
        (({1, 2},), "a set has no order.*sorted"),
        (({"scale": 2},), "a dict is not an input.*params="),
        (((i for i in range(3)),), "a generator has no length.*ff.batches"),
        ((None,), "NoneType is not an input"),
        ((ff.trials(),), "endless, and nothing would stop"),
    ],
)
def test_bad_inputs_get_a_short_error_that_names_the_cause(on, inputs, cause):
    with pytest.raises(ff.Error, match=cause) as raised:
        ff.mapreduce(lambda *record: 1, ff.sum, *inputs, on=on)
    assert len(str(raised.value)) < 200
