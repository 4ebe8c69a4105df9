"""Translations kept on disk, so that a new process need not run the front end, or even load it.

A stored translation is taken only if its reads replay, exactly as one in memory is. Guards that compare by
identity are carried across by name, which says all there is to say of what belongs to Python, NumPy or
fanfold, and of a module, whose members are read one by one. The user's functions are compared by their code.
A class of the user's could change in ways that no read records, so a translation that knows one is not kept.
"""

from __future__ import annotations

import io
import pickle
import sys
import types
from collections.abc import Collection, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fanfold import disk_cache
from fanfold.compiler.binding import Roots, Translation, content_of, is_library
from fanfold.devices.protocol import Arguments

_KIND = "translations"
_MOST_PER_KEY = 8
_MOST_BYTES = 1 << 20
_FIXED_PACKAGES = {"builtins", "collections", "copyreg", "datetime", "functools", "math", "numpy", "types"}
_FIXED_PACKAGES |= {"operator", "_operator"}
# Classes that pickle cannot find by their own names.
_TYPES = {
    cls: name for name, cls in vars(types).items() if isinstance(cls, type) and cls.__module__ == "builtins"
}


class _Entry(NamedTuple):
    name: str
    bind: bytes  # apart, since most entries are turned down
    rest: bytes


def key_for(code: Hashable, reducer: type, source: type) -> str | None:
    """It covers all that the front end does not read from the job. None if there can be no key."""
    try:
        mapper = content_of(code).hex() if isinstance(code, types.CodeType) else repr(code)
    except ValueError:
        return None
    versions = disk_cache.fingerprint(), sys.version, str(sys.flags.optimize), np.__version__
    return disk_cache.key_for(*versions, mapper, repr(reducer), repr(source))


def find(key: str, roots: Roots, tried: Collection[str | None]) -> tuple[str, Translation, Arguments] | None:
    """A translation that fits, with its name and its arguments. Those with these names do not."""
    for entry in _entries(key):
        if entry.name in tried:
            continue
        try:
            bind = pickle.loads(entry.bind)
        except (AttributeError, ImportError, LookupError):  # such as a module that has not been imported
            continue
        if (arguments := bind(roots)) is not None:
            return entry.name, Translation(bind=bind, **pickle.loads(entry.rest)), arguments
    return None


def keep(key: str, translation: Translation) -> str | None:
    """A name for its kernel that holds between processes, or None if it cannot be kept."""
    fields = dict(vars(translation))
    try:
        bind, rest = _pickled(fields.pop("bind")), _pickled(fields)
    except (pickle.PicklingError, AttributeError, RecursionError, TypeError, ValueError):
        return None
    if len(bind) + len(rest) > _MOST_BYTES:
        return None
    entry = _Entry(disk_cache.key_for(key, bind, rest), bind, rest)
    entries = [entry, *(each for each in _entries(key) if each.name != entry.name)]
    disk_cache.write(_KIND, key, pickle.dumps(entries[:_MOST_PER_KEY]))
    return entry.name


def _entries(key: str) -> Iterator[_Entry]:
    """Newest first."""
    stored = disk_cache.read(_KIND, key)
    return iter(pickle.loads(stored) if stored else ())


def _pickled(value: object) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value:
            return _module, (value.__name__,)
        if isinstance(value, type) and value in _TYPES:
            return getattr, (types, _TYPES[value])
        owner = value if isinstance(value, type | types.FunctionType) else type(value)
        module = owner.__module__
        if not (is_library(module) or (module or "").partition(".")[0] in _FIXED_PACKAGES):
            raise pickle.PicklingError(f"{owner} may be different in another process")
        return NotImplemented


def _module(name: str) -> types.ModuleType:
    """Nothing of the user's is imported for the sake of a translation that may not fit."""
    return sys.modules[name]
