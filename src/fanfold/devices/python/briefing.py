"""What a worker is told once for each job: the job, and the state of the process that it comes from."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from fanfold.devices.python.plain import PythonProgram
from fanfold.devices.python.shipping import Shared, first_unpicklable, is_importable
from fanfold.errors import ArgumentError
from fanfold.inputs.arrays import Elements
from fanfold.reach import Binding, Reach

WAY_OUT = 'Make it inside the mapper, or run in one process with on="python".'


class Briefing(NamedTuple):
    """Functions and classes of importable modules travel by name, so a worker has its own copy of each
    module. The `settings` bring the parts of it that the job reads up to date.
    """

    folder: str
    path: list[str]
    environment: dict[str, str]
    versions: dict[str, int]  # when each of those modules' files was changed
    settings: list[tuple[bytes, str, bytes, bytes]]  # owner, attribute, the value's fingerprint, the value
    job: bytes


def briefing_of(program: PythonProgram, shared: Shared) -> Briefing:
    reach = Reach(contents=False)
    roots = [(f"the param {name!r}", value) for name, value in program.params.items()]
    roots += [("the reducer", program.reducer), ("the mapper", program.mapper)]
    try:
        for _, root in roots:
            reach.digest(root)
        bindings = reach.bindings()
    except RecursionError:
        raise ArgumentError(f"the mapper reads an object too deeply nested to pickle. {WAY_OUT}") from None
    modules = {_module_of(each) for each in (*reach.definitions, *(each.owner for each in bindings)) if each}
    importable = set(filter(is_importable, modules))
    stays = [each for each in bindings if each.owner and _is_found_by_name(each.owner, importable)]
    try:
        job = shared.dumps((program.mapper, program.reducer, program.params), lasting=True)
    except Exception as error:
        # The last one reached is the nearest to the cause.
        staying = set(map(id, stays))
        sent = [(each.label, each.value) for each in reversed(bindings) if id(each) not in staying]
        # A lambda takes its globals with it, even from a module that can be imported.
        suspects = [*sent, *roots[:-2], *((each.label, each.value) for each in stays), *roots[-2:]]
        raise ArgumentError(f"{first_unpicklable(suspects) or error}. {WAY_OUT}") from None
    functions = [
        each
        for each in reach.definitions
        if isinstance(each, FunctionType) and _is_found_by_name(each, importable)
    ]
    settings = list(_settings(stays, functions, shared))
    return Briefing(os.getcwd(), list(sys.path), dict(os.environ), _versions(importable), settings, job)


def _module_of(owner: Any) -> str:
    return str(owner.__name__ if isinstance(owner, ModuleType) else owner.__module__)


def _is_found_by_name(owner: Any, importable: set[str]) -> bool:
    if _module_of(owner) not in importable:
        return False
    found = sys.modules[_module_of(owner)]
    for name in () if isinstance(owner, ModuleType) else owner.__qualname__.split("."):
        found = getattr(found, name, found)
    return found is owner


def _settings(
    bindings: list[Binding], functions: list[FunctionType], shared: Shared
) -> Iterator[tuple[bytes, str, bytes, bytes]]:
    # A file may have been edited since this process imported it.
    named: list[tuple[Any, str, Any]] = [(each, "__code__", each.__code__) for each in functions]
    for each in bindings:
        is_part_of_class = isinstance(each.owner, type) and hasattr(type(each.value), "__get__")
        if not is_part_of_class:
            named.append((each.owner, each.name, each.value))
    for owner, name, value in named:
        try:
            plain = fingerprint(value)
            yield shared.dumps(owner), name, plain, shared.dumps(value)
        except Exception:  # such as a lock or a connection: importing the module gives a worker its own
            continue


def fingerprint(value: Any) -> bytes:
    hasher = hashlib.sha256()
    cloudpickle.dump(value, SimpleNamespace(write=hasher.update), protocol=5)
    return hasher.digest()


def _versions(modules: set[str]) -> dict[str, int]:
    versions = {}
    for name in modules:
        with contextlib.suppress(OSError):
            versions[name] = os.stat(vars(sys.modules[name]).get("__file__") or "").st_mtime_ns
    return versions


def adopt(briefing: Briefing, shared: Shared) -> PythonProgram:
    """In a worker."""
    os.chdir(briefing.folder)
    sys.path[:] = briefing.path
    if briefing.environment != os.environ:
        os.environ.clear()
        os.environ.update(briefing.environment)
    return adopt_job(briefing, shared)


def adopt_job(briefing: Briefing, shared: Shared) -> PythonProgram:
    """The same, but the process keeps its own folder, path and environment."""
    importlib.invalidate_caches()
    mapper, reducer, params = shared.loads(briefing.job)
    for pickled_owner, name, theirs, value in briefing.settings:
        owner = shared.loads(pickled_owner)
        # An equal value is left alone, since code may compare it by identity.
        with contextlib.suppress(Exception):
            if fingerprint(getattr(owner, name)) == theirs:
                continue
        with contextlib.suppress(AttributeError, ValueError):  # as for the members of an enum
            setattr(owner, name, shared.loads(value))
    return PythonProgram(mapper, reducer, Elements(()), params)
