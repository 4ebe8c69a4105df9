"""The source of the user's modules, for ranks whose machines do not have the files."""

from __future__ import annotations

import contextlib
import functools
import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

from fanfold.reach import is_users


class Module(NamedTuple):
    file: str
    source: bytes
    is_package: bool


@dataclass(frozen=True, eq=False)
class Modules:
    versions: dict[str, int]
    sources: dict[str, Module]


def users_modules() -> Modules:
    """The same object for as long as none has been imported or edited."""
    versions = {}
    for name, module in list(sys.modules.items()):
        if _is_users_module(name) and module is not None:
            with contextlib.suppress(OSError):
                if file := vars(module).get("__file__"):
                    versions[name] = os.stat(file).st_mtime_ns
                elif "__path__" in vars(module):
                    versions[name] = 0
    return _modules_at(frozenset(versions.items()))


@functools.cache
def _is_users_module(name: str) -> bool:
    return name != "__main__" and isinstance(sys.modules.get(name), ModuleType) and is_users(name)


@functools.lru_cache(1)
def _modules_at(versions: frozenset[tuple[str, int]]) -> Modules:
    by_name = dict(sorted(versions))
    return Modules(by_name, {name: _read(sys.modules[name]) for name in by_name})


def _read(module: ModuleType) -> Module:
    file, source = vars(module).get("__file__") or "", b""
    if file.endswith(".py"):
        with contextlib.suppress(OSError), open(file, "rb") as opened:
            source = opened.read()
    return Module(file, source, "__path__" in vars(module))


class _Fallback(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """It is asked last, so a rank's own file goes first."""

    modules = Modules({}, {})

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if (module := self.modules.sources.get(name)) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, origin=module.file, is_package=module.is_package)

    def get_filename(self, name: str) -> str:
        return self.modules.sources[name].file

    def get_data(self, path: str) -> bytes:
        return next(module.source for module in self.modules.sources.values() if module.file == path)


_fallback = _Fallback()


def provide(modules: Modules, *, owns_process: bool) -> None:
    """On a rank. One that runs nothing but jobs imports them all afresh if any has been edited."""
    before = _fallback.modules.versions
    if owns_process and any(
        modules.versions.get(name, version) != version for name, version in before.items()
    ):
        for name in before:
            sys.modules.pop(name, None)
    _fallback.modules = modules
    if _fallback not in sys.meta_path:
        sys.meta_path.append(_fallback)
