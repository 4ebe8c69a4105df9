"""Pickles of what compiled code reads, which must come back with the layout and identity that it had."""

from __future__ import annotations

import functools
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np
from numpy.lib.array_utils import byte_bounds

from fanfold.cluster.parcels import address_of, memory_of
from fanfold.devices.python.shipping import SetAside


def exactly(value: Any, stand_in: Callable[[type], Any] | None = None) -> Callable[[SetAside], bytes]:
    """Arrays keep their strides, which are part of a kernel's identity."""

    def dump(set_aside: SetAside) -> bytes:
        file = io.BytesIO()
        pickler = _ExactPickler(file, protocol=5, buffer_callback=set_aside)
        pickler.stand_in = stand_in
        pickler.dump(value)
        return file.getvalue()

    return dump


class _ExactPickler(cloudpickle.Pickler):  # type: ignore[misc]
    stand_in: Callable[[type], Any] | None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            offset = address_of(value) - byte_bounds(value)[0] if value.nbytes else 0
            whole: Any = memory_of(value)  # the buffer must be the array itself, for its owner
            memory = pickle.PickleBuffer(whole) if value.nbytes else None
            cls = np.ndarray if isinstance(value, np.memmap) else type(value)
            dtype = value.dtype.str if value.dtype.kind in "biuf" else value.dtype
            return _view, (cls, value.shape, dtype, memory, offset, value.strides)
        if isinstance(value, CodeType) and (place := _place_of(value)) is not None:
            return _code_at, place
        if self.stand_in is not None and isinstance(value, type) and (reduced := self.stand_in(value)):
            return reduced
        return super().reducer_override(value)


def _view(cls: Any, shape: Any, dtype: Any, memory: Any, offset: int, strides: Any) -> Any:
    if memory is None:
        return np.lib.stride_tricks.as_strided(np.zeros(64, dtype), shape, strides).view(cls)
    return np.ndarray.__new__(cls, shape, dtype, memory, offset, strides)


def _place_of(code: CodeType) -> tuple[str, int] | None:
    """A translation knows fanfold's own functions by the identity of their code, so that travels by name."""
    if (module := _own_module_in(code.co_filename)) is None:
        return None
    return next(((module, number) for number, each in enumerate(_codes_of(module)) if each is code), None)


def _code_at(module: str, number: int) -> CodeType:
    return _codes_of(module)[number]


@functools.cache
def _own_module_in(file: str) -> str | None:
    modules = list(sys.modules.items())
    return next(
        (name for name, each in modules if name.startswith("fanfold.") and each.__file__ == file), None
    )


@functools.cache
def _codes_of(module: str) -> list[CodeType]:
    return list(_codes_in(vars(importlib.import_module(module)).values(), module))


def _codes_in(values: Iterable[Any], module: str) -> Iterator[CodeType]:
    for value in list(values):
        if isinstance(value, CodeType):
            yield value
            yield from _codes_in(value.co_consts, module)
        elif isinstance(value, FunctionType) and value.__module__ == module:
            yield from _codes_in([value.__code__], module)
        elif isinstance(value, property | staticmethod | classmethod):
            yield from _codes_in([value.fget if isinstance(value, property) else value.__func__], module)
        elif isinstance(value, type) and value.__module__ == module:
            yield from _codes_in(
                [each for each in vars(value).values() if not isinstance(each, type)], module
            )
