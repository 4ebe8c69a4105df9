"""Object code kept between processes. Whatever goes wrong here, the kernel is only compiled again."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import threading
from pathlib import Path

MAX_BYTES = 256 << 20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32
# Entries are spread over folders by the first digit of their key, so that a write lists few of them.
_SHARDS = 16


def key_for(*parts: str) -> str:
    """A name for the code made from these things by the code generator as it is on disk."""
    return hashlib.sha256("\0".join((_generator_fingerprint(), *parts)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    try:
        path = _path(key)
        data = path.read_bytes()
    except (OSError, RuntimeError):
        return None
    checksum, image = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, image):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return image


def write(key: str, image: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}")
        try:
            draft.write_bytes(_checksum(key, image) + image)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _trim(path.parent)


def _path(key: str) -> Path:
    """Raises RuntimeError for a user with no home."""
    chosen = os.environ.get("FANFOLD_CACHE")
    root = chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fanfold"
    return Path(root).expanduser() / "cpu" / key[0] / f"{key}{_SUFFIX}"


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


@functools.cache
def _generator_fingerprint() -> str:
    """All that comes before the code generator is in the kernel's text, which is part of the key."""
    here = Path(__file__).parent
    compiler = here.parents[1] / "compiler"
    shared = [compiler / "ir.py", compiler / "passes" / "uniformity.py"]
    digest = hashlib.sha256()
    for path in sorted(here.rglob("*.py")) + shared:
        with contextlib.suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()
