"""What passes between a task's Java side and its Python child.

A frame is a kind (one byte), an id (8 bytes) and a count of parts (4). A part is a component's place (4), a
task's (4), a length (4) and that many bytes. Numbers are big-endian.
"""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from typing import IO, NamedTuple

from fanfold.errors import InputError

MESSAGE, EMIT, ACK, FAIL, STATUS, ERROR, DRAIN, STOP = (bytes([kind]) for kind in b"MEAFSXDQ")
MAX_PAYLOAD_BYTES = 1 << 30

_HEAD, _PART = struct.Struct(">cqI"), struct.Struct(">III")


class Part(NamedTuple):
    payload: bytes
    component: int = 0
    task: int = 0


class Frame(NamedTuple):
    kind: bytes
    id: int = 0
    parts: Sequence[Part] = ()


def read_frame(stream: IO[bytes]) -> Frame:
    """Raises EOFError where the stream ends."""
    kind, id, count = _HEAD.unpack(_read(stream, _HEAD.size))
    parts = []
    for _ in range(count):
        component, task, size = _PART.unpack(_read(stream, _PART.size))
        parts.append(Part(_read(stream, _checked(size)), component, task))
    return Frame(kind, id, parts)


class FrameWriter:
    """Any thread may use it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._lock = stream, threading.Lock()

    def write(self, frame: Frame) -> None:
        pieces = [_HEAD.pack(frame.kind, frame.id, len(frame.parts))]
        for payload, component, task in frame.parts:
            pieces += _PART.pack(component, task, _checked(len(payload))), payload
        with self._lock:
            self._stream.writelines(pieces)
            self._stream.flush()


def _read(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _checked(size: int) -> int:
    if size > MAX_PAYLOAD_BYTES:
        raise InputError(
            f"a batch of {size:,} bytes is over Storm's limit here, of {MAX_PAYLOAD_BYTES >> 30} GiB."
        )
    return size
