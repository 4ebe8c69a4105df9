"""What is kept between processes. Whatever goes wrong here, it is only made again."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator

try:
    from _blake2 import blake2b  # hashlib would load OpenSSL, for a tenth of the time that importing takes
except ImportError:
    from hashlib import blake2b

MAX_BYTES = 256 << 20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32
# Entries are spread over folders by the first digit of their key, so that a write lists few of them.
_SHARDS = 16
# A write trims its folder if it is this large, and otherwise by a chance in proportion to its size.
_TRIMMING_BYTES = 1 << 17

_LOADED_AT = time.time_ns()


def key_for(*parts: str | bytes) -> str:
    """A name for what is made from these things alone."""
    digest = blake2b(digest_size=_CHECKSUM_BYTES)
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()


@functools.cache
def fingerprint() -> str:
    """Changes whenever any of fanfold's files does. Where that cannot be told, no other process has it."""
    return key_for(repr(_source_files()) if is_source_as_loaded() else os.urandom(16))


@functools.cache
def source_digest() -> str:
    """Slower to make than the `fingerprint`, but the same on every machine that has the same source."""
    if is_source_as_loaded():
        with contextlib.suppress(OSError):
            return key_for(*(_contents(path) for path, _, _ in sorted(_source_files())))
    return fingerprint()


def _contents(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def is_source_as_loaded() -> bool:
    """False if fanfold has been edited or upgraded under this process, or is not in plain files."""
    files = _source_files()
    return bool(files) and max(changed for *_, changed in files) < _LOADED_AT


@functools.cache
def _source_files() -> list[tuple[str, int, int]]:
    def walk(folder: str) -> Iterator[tuple[str, int, int]]:
        for entry in os.scandir(folder):
            if entry.name.endswith(".py"):
                status = entry.stat()
                yield entry.path, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from walk(entry.path)

    try:
        return list(walk(os.path.dirname(__file__)))
    except OSError:
        return []


def remembered(kind: str, key: str, compile: Callable[[], bytes]) -> bytes:
    """Each kind of entry has a folder, and MAX_BYTES, of its own."""
    image = read(kind, key)
    if image is None:
        write(kind, key, image := compile())
    return image


def read(kind: str, key: str) -> bytes | None:
    try:
        with open(path := _path(kind, key), "rb") as file:
            checksum, image = file.read(_CHECKSUM_BYTES), file.read()
    except (OSError, RuntimeError):
        return None
    if checksum != _checksum(key, image):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return image


def write(kind: str, key: str, image: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        path, checksum = _path(kind, key), _checksum(key, image)
        os.makedirs(shard := os.path.dirname(path), 0o700, exist_ok=True)
        draft = os.path.join(shard, f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}")
        try:
            with open(draft, "wb") as file:
                file.write(checksum + image)
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        if int.from_bytes(checksum) % _TRIMMING_BYTES < len(image):
            _trim(shard)


def folder_for(kind: str) -> str:
    """Raises RuntimeError for a user with no home."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.join("~", ".cache")
    root = os.path.expanduser(os.environ.get("FANFOLD_CACHE") or os.path.join(caches, "fanfold"))
    if root.startswith("~"):
        raise RuntimeError("there is no home folder for fanfold's cache: set FANFOLD_CACHE")
    return os.path.join(root, kind)


def _path(kind: str, key: str) -> str:
    return os.path.join(folder_for(kind), key[0], f"{key}{_SUFFIX}")


def _checksum(key: str, image: bytes) -> bytes:
    return blake2b(key.encode() + image, digest_size=_CHECKSUM_BYTES).digest()


def _trim(shard: str) -> None:
    """Deletes the entries that were used longest ago."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(shard) if entry.name.endswith(_SUFFIX)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total += status.st_size
        if total > MAX_BYTES // _SHARDS:
            os.unlink(path)
