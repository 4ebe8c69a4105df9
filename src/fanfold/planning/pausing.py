"""Holding off Python's cycle collector while a job compiles.

Compiling makes so many lasting objects that the collector would go through the whole heap, to free little.
"""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_pausers: list[None] = []  # one item while this module has the collector off


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    try:
        _pausers.append(None)
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pausers:
        gc.enable()
        _pausers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)  # the thread that was compiling is not there to do it
