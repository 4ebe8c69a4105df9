"""Comparing results bit for bit."""

import dataclasses
import struct
from collections.abc import Mapping

import numpy as np


def assert_same_bits(actual, expected, where="value"):
    """The two have the same types, shapes and bits throughout: -0.0 is not 0.0, and a NaN equals itself."""
    __tracebackhide__ = True

    def difference():
        return f"{where}: {actual!r} is not {expected!r}"

    assert type(actual) is type(expected), f"{difference()} ({type(actual)} is not {type(expected)})"
    if isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), difference()
        if expected.dtype.names:
            for name in expected.dtype.names:
                assert_same_bits(actual[name], expected[name], f"{where}[{name!r}]")
        elif expected.dtype.hasobject:
            assert_same_bits(actual.tolist(), expected.tolist(), where)
        else:
            assert actual.tobytes() == expected.tobytes(), difference()
    elif isinstance(expected, float):
        assert struct.pack("d", actual) == struct.pack("d", expected), difference()
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected), difference()
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same_bits(*pair, f"{where}[{index}]")
    elif isinstance(expected, Mapping):
        assert list(actual) == list(expected), difference()
        for key in expected:
            assert_same_bits(actual[key], expected[key], f"{where}[{key!r}]")
    elif dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            name = field.name
            assert_same_bits(getattr(actual, name), getattr(expected, name), f"{where}.{name}")
    else:
        assert actual == expected, difference()
