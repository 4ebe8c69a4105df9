"""Files that are read from start to end: pipes, archives, and text that has to be converted.

A stream is an iterator of chunks. None in place of a chunk means that a pipe has been waited on for a while,
and gives the reader a chance to stop.
"""

from __future__ import annotations

import itertools
import os
import selectors
import time
from collections.abc import Generator, Iterator
from typing import TypeAlias

from fanfold.errors import InputError
from fanfold.inputs.files.compression import expanded, format_of
from fanfold.inputs.files.paths import File

Stream: TypeAlias = Iterator[bytes | None]

HEAD_BYTES = 1 << 16  # how much is looked at to tell what a file is
_MAGIC_BYTES = 10
_CHUNK_BYTES = 1 << 18
_PATIENCE_SECONDS = 0.05


class Reader:
    """One pass over a file. `taken` counts its bytes as they are stored."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.taken = 0

    def contents(self) -> Stream:
        """Decompressed, if need be."""
        head, stream = yield from peeked(self._stored())
        format = format_of(head)
        yield from stream if format is None else expanded(stream, format, self.file.name)

    def _stored(self) -> Stream:
        descriptor = self.file.open()
        try:
            for chunk in self._read(descriptor) if self.file.regular else _awaited(descriptor):
                self.taken += len(chunk or b"")
                yield chunk
        except OSError as error:
            raise InputError(f"cannot read {self.file.name}: {error.strerror}.") from None
        finally:
            os.close(descriptor)

    def _read(self, descriptor: int) -> Iterator[bytes]:
        if not self.file.size:  # files that the system makes up as they are read claim to be empty
            yield from iter(lambda: os.read(descriptor, _CHUNK_BYTES), b"")
        while self.taken < self.file.size:
            if not (chunk := os.read(descriptor, min(_CHUNK_BYTES, self.file.size - self.taken))):
                raise self.file.shrank()
            yield chunk


def contents(file: File) -> Stream:
    return Reader(file).contents()


def _awaited(descriptor: int) -> Stream:
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        due = time.monotonic() + _PATIENCE_SECONDS
        while True:
            if selector.select(_PATIENCE_SECONDS):
                if not (chunk := os.read(descriptor, _CHUNK_BYTES)):
                    return
                yield chunk
            if time.monotonic() >= due:
                yield None
                due = time.monotonic() + _PATIENCE_SECONDS


def peeked(stream: Stream) -> Generator[None, None, tuple[bytes, Stream]]:
    """Use with `yield from`. Gives the first bytes, and a stream whose first chunk starts with them.

    A slow pipe is waited on only until it has sent a line, or as much as any magic number.
    """
    taken = b""
    try:
        for chunk in stream:
            taken += chunk or b""
            if len(taken) >= HEAD_BYTES or (chunk is None and (len(taken) >= _MAGIC_BYTES or b"\n" in taken)):
                break
            if chunk is None:
                yield None
    except InputError as error:  # it comes after these bytes, which may be enough to decide the job
        stream = _failing(error)
    return taken[:HEAD_BYTES], itertools.chain([taken], stream)


def _failing(error: Exception) -> Stream:
    yield from ()
    raise error


def without_prefix(stream: Stream, size: int) -> Stream:
    """For a stream from `peeked`."""
    yield (next(stream) or b"")[size:]
    yield from stream
