"""The mapper called as ordinary Python, in this process."""

from __future__ import annotations

import contextlib
import copy
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import field
from types import GeneratorType
from typing import Any

import numpy as np

from fanfold.compiler.ir import Location
from fanfold.compiler.snapshot import Snapshot
from fanfold.devices.protocol import CancelFlag, RecordFailed, Span
from fanfold.errors import ArgumentError
from fanfold.inputs.arrays import with_attributes
from fanfold.inputs.source import Source
from fanfold.reducers import Reducer, Tally
from fanfold.structs import dataclass

# A job inside a mapper is part of that mapper, so by default it runs as ordinary Python too.
inside_mapper: ContextVar[bool] = ContextVar("inside_mapper", default=False)


def plain_program(
    mapper: Callable[..., Any], reducer: Reducer, source: Source, params: Mapping[str, Any]
) -> PythonProgram:
    _check_call(mapper, len(source.types), params)
    return PythonProgram(mapper, reducer, source, {name: _plain(value) for name, value in params.items()})


@dataclass(frozen=True)
class Tallied:
    """A partial in plain Python."""

    tally: Tally

    def absorb(self, other: Tallied) -> Tallied:
        with np.errstate(all="ignore"):
            self.tally.merge(other.tally)
        return self

    def result(self) -> Any:
        with np.errstate(all="ignore"):
            return self.tally.result()


@dataclass(frozen=True, eq=False)
class PythonProgram:
    mapper: Callable[..., Any]
    reducer: Reducer
    source: Source
    params: dict[str, Any]
    earlier: list[Tally] = field(default_factory=list)  # from a checkpoint, for a reducer that stops
    workers = 1
    grain = 1

    def open(self, cancel: CancelFlag) -> _Accumulator:
        return _Accumulator(self)

    def close(self) -> None:
        pass


class _Accumulator:
    """Fed in order on the calling thread, where Ctrl-C arrives unaided. A batch's span brings its source."""

    def __init__(self, program: PythonProgram) -> None:
        self._program = program
        self._tally = program.reducer.tally()
        # Never drained, so that it knows the very record at which a group such as (any, all) is decided.
        self._lookout = program.reducer.tally() if program.reducer.stops else None
        if self._lookout is not None:
            for earlier in program.earlier:
                self._lookout.merge(copy.deepcopy(earlier))

    def feed(self, span: Span) -> None:
        mapper, params = self._program.mapper, self._program.params
        record = (span.arguments or self._program.source).record
        add = self._tally.add if self._lookout is None else self._add_to_both
        with _running_mappers():
            for position in range(span.start, span.stop):
                try:
                    emitted = mapper(*record(position), **params)
                    if type(emitted) is GeneratorType:
                        decided = any(add(position, value) for value in emitted if value is not None)
                    else:
                        decided = emitted is not None and add(position, emitted)
                except Exception as error:
                    raise RecordFailed(position, error, _raised_at(error)) from None
                if decided and self._lookout is not None:
                    return
            self._tally.cover(span.start, span.stop)

    def _add_to_both(self, position: int, value: Any, key: int = 0) -> bool:
        assert self._lookout is not None
        self._tally.add(position, value)
        return self._lookout.add(position, value)

    def drain(self) -> Tallied:
        tally, self._tally = self._tally, self._program.reducer.tally()
        return Tallied(tally)


@contextlib.contextmanager
def _running_mappers() -> Iterator[None]:
    token = inside_mapper.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        inside_mapper.reset(token)


def _raised_at(error: Exception) -> Location | None:
    """The innermost frame that is not fanfold's."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not str(frame.f_globals.get("__name__")).startswith("fanfold."):
            return Location(frame.f_code.co_filename, line, frame.f_code.co_name)
    return None


def _plain(value: Any) -> Any:
    """A param as compiled code sees it: out of its `ff.const`, and with fields as attributes."""
    if isinstance(value, Snapshot):
        return _plain(value.value)
    if type(value) is np.ndarray:
        return with_attributes(value)
    if type(value) is tuple:
        return tuple(map(_plain, value))
    if type(value) is dict and any(isinstance(item, Snapshot) for item in value.values()):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _check_call(mapper: Callable[..., Any], width: int, params: Mapping[str, Any]) -> None:
    try:
        signature = inspect.signature(mapper, follow_wrapped=False)
    except (TypeError, ValueError):  # some builtins have none
        return
    name = f"{getattr(mapper, '__name__', type(mapper).__name__)}{signature}"
    for param in params:
        try:
            signature.bind_partial(**{param: None})
        except TypeError:
            raise ArgumentError(f"unknown param {param!r}: the mapper is {name}.") from None
    try:
        signature.bind(*[None] * width, **params)
    except TypeError as error:
        arguments = "1 argument" if width == 1 else f"{width} arguments"
        raise ArgumentError(f"the inputs give {arguments}, but the mapper is {name}: {error}.") from None
