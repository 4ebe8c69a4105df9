"""From LLVM IR to functions that can be called. LLVM is not loaded for code that is in the cache."""

from __future__ import annotations

import ctypes
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from fanfold import disk_cache
from fanfold.native import elf
from fanfold.native.processors import Host, Target, identity

# Held across a fork, so that a child never inherits LLVM in the middle of another thread's call.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _llvm() -> ModuleType:
    """For use under the lock."""
    from fanfold.native import llvm

    return llvm


@functools.cache
def host() -> Host:
    def described() -> bytes:
        with _lock:
            return pickle.dumps(_llvm().host())

    known_by = identity()
    key = None if known_by is None else disk_cache.key_for(disk_cache.fingerprint(), known_by)
    found: Host = pickle.loads(described() if key is None else disk_cache.remembered("host", key, described))
    return found


def compile_object(source: str, target: Target) -> bytes:
    with _lock:
        return bytes(_llvm().compile_object(source, target))


def compile_assembly(source: str, target: Target) -> str:
    with _lock:
        return str(_llvm().compile_assembly(source, target))


class Library:
    """Object code in executable memory, which is freed after this is dropped."""

    def __init__(self, image: bytes, symbols: Iterable[str]) -> None:
        self._addresses: Any = elf.load(image) if sys.platform == "linux" else None
        if self._addresses is None:
            with _lock:
                self._addresses = _llvm().Linked(image, symbols)

    def function(self, symbol: str, *parameters: Any) -> Any:
        """A function that gives a status and runs without the GIL. It must not outlive the library."""
        return ctypes.CFUNCTYPE(ctypes.c_int32, *parameters)(self._addresses[symbol])

    def link(self, pointer: str, other: Library, function: str) -> None:
        """Sets one of its variables to the address of another's function, which must outlive it."""
        ctypes.c_void_p.from_address(self._addresses[pointer]).value = other._addresses[function]

    def integer(self, symbol: str) -> int:
        return ctypes.c_int64.from_address(self._addresses[symbol]).value


def lasting(source: Callable[[], str], *symbols: str) -> Library:
    """Code for this processor, loaded once however many threads ask, and never freed, even at exit."""
    with _lock:
        return _lasting(source, symbols)


@functools.cache
def _lasting(source: Callable[[], str], symbols: tuple[str, ...]) -> Library:
    text, target = source(), host()
    key = disk_cache.key_for(disk_cache.fingerprint(), text, target.code_name)
    library = Library(disk_cache.remembered("support", key, lambda: compile_object(text, target)), symbols)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library
