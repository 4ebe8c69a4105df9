"""What slow tools have made, kept between processes: one folder for each thing that went in.

Unlike an entry of `disk_cache`, a folder takes seconds or minutes to make, so processes wait for one another.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from fanfold import disk_cache

_UNUSED_SECONDS = 30 * 24 * 3600


def cached(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` has filled. It appears whole or not at all, and is made by one process."""
    import fcntl

    folder = _folder_for(kind) / key
    if not folder.is_dir():
        lock = folder.with_suffix(".lock")
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            if not folder.is_dir():
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    (draft := Path(scratch, key)).mkdir()
                    make(draft)
                    with contextlib.suppress(OSError):  # another process has made it after all
                        draft.rename(folder)
            lock.unlink(missing_ok=True)
        _forget_unused(folder.parent)
    with contextlib.suppress(OSError):
        os.utime(folder)
    return folder


def _folder_for(kind: str) -> Path:
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(disk_cache.folder_for(kind)).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    (folder := Path(_stand_in().name, kind)).mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _stand_in() -> tempfile.TemporaryDirectory[str]:
    """For a user with nowhere to keep things. It lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="fanfold-")


@functools.cache
def _forget_unused(parent: Path) -> None:
    for entry in parent.iterdir():
        with contextlib.suppress(OSError):
            if entry.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(entry)
