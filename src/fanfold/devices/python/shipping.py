"""Pickles between a job and its worker processes."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import io
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from fanfold.reach import is_users
from fanfold.reducers import Reducer

SetAside = Callable[[pickle.PickleBuffer], None]


class Shared:
    """The functions, classes and reducers that both sides have, by their ids in the job's process.

    They come home as references. A class that came home by value would have its methods replaced by copies.
    """

    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self.tokens: dict[int, int] = {}  # for those that the other side is sure to have, by their ids here

    def dumps(self, value: Any, *, lasting: bool = False, set_aside: SetAside | None = None) -> bytes:
        """For a worker. What a `lasting` pickle defines, later ones only refer to.

        If there is a way to set buffers aside, they stay out of the pickle, and `loads` needs them.
        """
        file = io.BytesIO()
        pickler = _Pickler(file, self.tokens, set_aside)
        pickler.dump(value)
        met = {id(each): each for each in pickler.met if lasting or isinstance(each, type)}
        pickler.dump(met)
        self.objects.update(met)
        if lasting:
            self.tokens.update({token: token for token in met})
        return file.getvalue()

    def loads(self, data: bytes, buffers: Iterable[Any] = ()) -> Any:
        """In a worker."""
        unpickler = _Unpickler(data, self.objects, buffers)
        value, met = unpickler.load(), unpickler.load()
        self.objects.update(met)
        self.tokens.update({id(each): token for token, each in met.items()})
        return value

    def dumps_reply(self, value: Any) -> bytes:
        file = io.BytesIO()
        _Pickler(file, self.tokens).dump(value)
        return file.getvalue()

    def loads_reply(self, data: bytes) -> Any:
        return _Unpickler(data, self.objects).load()


def _shared(token: int) -> Any:
    raise pickle.UnpicklingError("only the job that made this pickle can read it")


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, objects: dict[int, Any], buffers: Iterable[Any] = ()) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._objects = objects

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _shared.__name__):
            return self._objects.__getitem__
        return super().find_class(module, name)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, tokens: dict[int, int], set_aside: SetAside | None = None) -> None:
        super().__init__(file, protocol=5, buffer_callback=set_aside)
        self._tokens = tokens
        self.met: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, _SPECIAL):
            return NotImplemented
        if id(value) in self._tokens:
            return _shared, (self._tokens[id(value)],)
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, Reducer):
            self.met.append(value)
            return NotImplemented
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if not is_users(name):
            return super().reducer_override(value)
        if isinstance(value, functools._lru_cache_wrapper):  # which pickle only ever looks up by name
            if is_importable(name) and "<locals>" not in value.__qualname__:
                return NotImplemented
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, ModuleType):
            return NotImplemented if is_importable(name) else _by_value(value)
        self.met.append(value)
        module = sys.modules.get(name)
        if module is None or is_importable(name) or name in cloudpickle.list_registry_pickle_by_value():
            return super().reducer_override(value)
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(value)
        finally:
            with contextlib.suppress(ValueError):  # another thread has just done the same
                cloudpickle.unregister_pickle_by_value(module)


_SPECIAL = (type, FunctionType, CodeType, ModuleType, functools._lru_cache_wrapper, Reducer)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _by_value(module: ModuleType) -> tuple[Any, ...]:
    contents = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    return ModuleType, (module.__name__,), contents


def is_importable(name: str) -> bool:
    """Whether a worker can import one of the user's modules, which may have been loaded from a bare path."""
    module = sys.modules.get(name)
    if name == "__main__" or module is None:
        return False
    parent = name.rpartition(".")[0]
    if parent and not is_importable(parent):
        return False
    path = getattr(sys.modules[parent], "__path__", []) if parent else None
    finders: list[Any] = [importlib.machinery.PathFinder, *sys.meta_path]
    for finder in finders:
        # An editable install has a finder of its own. A test runner's is not there in a worker.
        if finder is importlib.machinery.PathFinder or "editable" in repr(finder).lower():
            if (spec := finder.find_spec(name, path)) is not None:
                ours, theirs = (
                    os.path.abspath(each or "") for each in (vars(module).get("__file__"), spec.origin)
                )
                return ours == theirs
    return False


def first_unpicklable(named: Iterable[tuple[str, Any]]) -> str | None:
    for label, value in named:
        try:
            Shared().dumps(value)
        except Exception as error:
            return f"{label} cannot be sent to another process: {error}"
    return None
