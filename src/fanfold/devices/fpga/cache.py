"""What slow tools have made, kept between processes: one folder for each thing that went in."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

_UNUSED_SECONDS = 30 * 24 * 3600


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def cached(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` has filled. It appears whole or not at all, and is made by one process."""
    import fcntl

    folder = _root() / kind / key
    if not folder.is_dir():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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


@functools.cache
def generator_fingerprint() -> str:
    """Of the code that turns a kernel into Verilog."""
    here = Path(__file__).parent
    sources = sorted([*here.rglob("*.py"), *(here.parents[1] / "compiler" / "passes").glob("*.py")])
    return digest(version("amaranth"), *(path.read_text(encoding="utf-8") for path in sources))


def _root() -> Path:
    with contextlib.suppress(OSError, RuntimeError):
        chosen = os.environ.get("FANFOLD_CACHE")
        base = chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fanfold"
        root = Path(base).expanduser().absolute() / "fpga"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(root, os.W_OK):
            return root
    return Path(_stand_in().name)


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
