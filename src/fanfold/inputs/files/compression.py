"""Compressed files, recognised by their first bytes and expanded a little at a time."""

from __future__ import annotations

import importlib
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from fanfold.errors import InputError
from fanfold.extras import install_command

_OUTPUT_BYTES = 1 << 20
_ZSTD_WINDOW_BITS = 31  # the most that `zstd --long` writes


class _Member(Protocol):
    """Expands one member of an archive, as the standard library's `bz2` and `lzma` classes do."""

    @property
    def eof(self) -> bool: ...

    @property
    def needs_input(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gzip:
    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._inflater.decompress(data or self._inflater.unconsumed_tail, max_length)
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        self.needs_input = len(output) < max_length
        return output


class _Zstandard:
    """The package cannot limit its output, so it is given as much input as the ratio so far suggests."""

    def __init__(self, module: Any) -> None:
        self._frame = module.ZstdDecompressor(max_window_size=1 << _ZSTD_WINDOW_BITS).decompressobj()
        self._input = memoryview(b"")
        self._step = 1 << 8
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        waiting = memoryview(data) if data else self._input
        output: bytes = self._frame.decompress(waiting[: self._step])
        self._input = waiting[self._step :]
        self._step = min(self._step * 2, 1 << 15) if len(output) < max_length else max(self._step // 4, 64)
        self.eof, self.needs_input = self._frame.eof, not self._input
        if self.eof:
            self.unused_data = self._frame.unused_data + self._input
        return output


def _zstd() -> _Member:
    try:
        module = importlib.import_module("compression.zstd")
    except ImportError:
        return _Zstandard(importlib.import_module("zstandard"))
    options = {module.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}
    member: _Member = module.ZstdDecompressor(options=options)
    return member


class Format(NamedTuple):
    name: str
    magic: bytes  # a regular expression
    member: Callable[[], _Member]


GZIP = Format("gzip", rb"\x1f\x8b(\x08|\Z)", _Gzip)
_ZSTD = Format("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd)
_FORMATS = (
    GZIP,
    _ZSTD,
    Format(
        "bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", lambda: importlib.import_module("bz2").BZ2Decompressor()
    ),
    Format("xz", rb"\xfd7zXZ\x00", lambda: importlib.import_module("lzma").LZMADecompressor()),
)


def format_of(head: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.magic, head)), None)


def expanded(chunks: Iterator[bytes | None], format: Format, name: str) -> Iterator[bytes | None]:
    """The contents of every member. None, which says that a pipe has nothing yet, is passed on."""
    member = None
    for data in chunks:
        if data is None:
            yield None
            continue
        while data or (member is not None and not member.needs_input):
            if member is None:
                if not (data := data.lstrip(b"\0")):  # tapes and block devices pad what they hold
                    break
                member = _new_member(format, name)
            try:
                output = member.decompress(data, _OUTPUT_BYTES)
            except MemoryError:
                raise
            except Exception as error:  # each library has a class of its own
                raise InputError(f"{name} is a damaged {format.name} file: {error}.") from None
            data, member = (member.unused_data, None) if member.eof else (b"", member)
            if output:
                yield output
    if member is not None:
        raise InputError(f"{name} is truncated: its {format.name} data ends too soon.")


def _new_member(format: Format, name: str) -> _Member:
    try:
        return format.member()
    except ImportError as error:
        remedy = f"Run: {install_command('zstd')}" if format is _ZSTD else "This Python was built without it."
        raise InputError(f"{name} is {format.name} data, which needs {error.name}. {remedy}") from None
