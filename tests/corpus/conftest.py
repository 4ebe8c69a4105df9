"""The corpus: small mappers, named for language features, run on every device against plain Python."""

import pytest
from bits import assert_same_bits

import fanfold as ff


@pytest.fixture
def agrees(compiled):
    """Checks that a mapper emits the bits that it does as plain Python."""

    def check(mapper, *inputs, **params):
        expected = ff.mapreduce(mapper, ff.collect, *inputs, params=params, on="python")
        assert_same_bits(ff.mapreduce(mapper, ff.collect, *inputs, params=params, on=compiled), expected)
        return expected

    return check


@pytest.fixture
def collect(compiled):
    """What a mapper emits when compiled, for where that differs from plain Python by design."""
    return lambda mapper, *inputs, **params: ff.mapreduce(
        mapper, ff.collect, *inputs, params=params, on=compiled
    )


@pytest.fixture
def fails(collect):
    """Checks that a mapper raises exactly this type, and names the record. Gives all that it says."""

    def check(exception, record, mapper, *inputs, **params):
        with pytest.raises(exception) as caught:
            collect(mapper, *inputs, **params)
        assert type(caught.value) is exception
        text = "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
        assert f"record {record:,}" in text
        return text

    return check
