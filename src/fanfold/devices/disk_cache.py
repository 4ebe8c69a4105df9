"""Object code kept between processes. Whatever goes wrong here, the kernel is only compiled again."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

MAX_BYTES = 256 << 20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32
# Entries are spread over folders by the first digit of their key, so that a write lists few of them.
_SHARDS = 16


def key_for(*parts: str) -> str:
    """A name for the code that is made from these things alone."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def remembered(kind: str, key: str, compile: Callable[[], bytes]) -> bytes:
    """Each kind of device has a folder, and MAX_BYTES, of its own."""
    image = read(kind, key)
    if image is None:
        write(kind, key, image := compile())
    return image


def read(kind: str, key: str) -> bytes | None:
    try:
        path = _path(kind, key)
        data = path.read_bytes()
    except (OSError, RuntimeError):
        return None
    checksum, image = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, image):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return image


def write(kind: str, key: str, image: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(kind, key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}")
        try:
            draft.write_bytes(_checksum(key, image) + image)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _trim(path.parent)


def folder_for(kind: str) -> Path:
    """Raises RuntimeError for a user with no home."""
    chosen = os.environ.get("FANFOLD_CACHE")
    root = chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fanfold"
    return Path(root).expanduser() / kind


def _path(kind: str, key: str) -> Path:
    return folder_for(kind) / key[0] / f"{key}{_SUFFIX}"


def _checksum(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


def _trim(shard: Path) -> None:
    """Deletes the entries that were used longest ago."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(shard) if entry.name.endswith(_SUFFIX)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES // _SHARDS:
            os.unlink(path)
