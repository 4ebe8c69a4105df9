"""The file: a magic number, a version, frames of JSON with raw arrays, and a checksum.

Every later release must read this format, which docs/checkpoints.md defines. To change it, raise VERSION
and keep the reader of each earlier one.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import math
import operator
import os
import re
import stat
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import CheckpointError

MAGIC = b"\x89FFCKPT\n"
VERSION = 1

START_AFRESH = "Delete it, or give another path, to start from the beginning."
_VERSION = struct.Struct("<I")
_LENGTH = struct.Struct("<Q")
_NUMBERS = re.compile(r"[<|][biuf][1248]")
_CHECKSUM_BYTES = 32
_CHUNK_BYTES = 1 << 20


class Frame(NamedTuple):
    fields: dict[str, Any]
    arrays: Sequence[NDArray[Any]] = ()


def write(path: str, frames: Iterable[Frame]) -> None:
    """The path holds what it held or else the whole new file, whenever the process or the machine stops."""
    chunks = itertools.chain(
        [MAGIC, _VERSION.pack(VERSION)], itertools.chain.from_iterable(map(_encoded, frames))
    )
    checksum = hashlib.sha256()
    with _temporary(path, "cannot save") as file:
        for chunk in chunks:
            checksum.update(chunk)
            file.write(chunk)
        file.write(checksum.digest())
        file.flush()
        os.fsync(file.fileno())
        file.close()
        os.replace(_beside(path), path)
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_writable(path: str) -> None:
    with _temporary(path, "cannot write"):
        pass


def _beside(path: str) -> str:
    return path + ".saving"


@contextlib.contextmanager
def _temporary(path: str, trouble: str) -> Iterator[BinaryIO]:
    """It always has the same name, so a job that is killed again and again leaves at most one."""
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_beside(path))
        with open(_beside(path), "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
    except OSError as error:
        kept = " The earlier one is kept." if os.path.exists(path) else ""
        raise CheckpointError(f"{trouble} the checkpoint {path}: {error.strerror or error}.{kept}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(_beside(path))


def _encoded(frame: Frame) -> Iterator[bytes | memoryview]:
    dtypes = [array.dtype.newbyteorder("<") for array in frame.arrays]
    forms = [[dtype.str, *array.shape] for dtype, array in zip(dtypes, frame.arrays, strict=True)]
    text = json.dumps({**frame.fields, "arrays": forms}).encode()
    yield _LENGTH.pack(len(text)) + text
    for dtype, array in zip(dtypes, frame.arrays, strict=True):
        yield np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data


class Reader:
    """The frames of a file whose checksum is right, one at a time."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self.status = os.fstat(file.fileno())
        self._end = self.status.st_size - _CHECKSUM_BYTES
        self._verify()

    def _verify(self) -> None:
        head = self._file.read(len(MAGIC) + _VERSION.size)
        if not head.startswith(MAGIC):
            raise _not_a_checkpoint(self._path)
        if self._end < len(head):
            raise self.damaged()
        (version,) = _VERSION.unpack_from(head, len(MAGIC))
        if version > VERSION:
            raise CheckpointError(
                f"the checkpoint {self._path} has format version {version}, and this fanfold reads up to "
                f"version {VERSION}. Upgrade fanfold to resume it."
            )
        checksum = hashlib.sha256(head)
        for offset in range(len(head), self._end, _CHUNK_BYTES):
            checksum.update(self._file.read(min(_CHUNK_BYTES, self._end - offset)))
        if self._file.read() != checksum.digest():
            raise self.damaged()
        self._file.seek(len(head))

    def damaged(self) -> CheckpointError:
        return CheckpointError(f"the checkpoint {self._path} is damaged or truncated. {START_AFRESH}")

    def __iter__(self) -> Reader:
        return self

    def __next__(self) -> Frame:
        (length,) = _LENGTH.unpack(self._take(_LENGTH.size))
        fields = json.loads(self._take(length))
        arrays = []
        for code, *shape in fields.pop("arrays"):
            if not _NUMBERS.fullmatch(code):
                raise self.damaged()
            dtype = np.dtype(code)
            data = self._take(dtype.itemsize * math.prod(map(operator.index, shape)))
            arrays.append(
                np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
            )
        return Frame(fields, tuple(arrays))

    def _take(self, size: int) -> bytearray:
        if not 0 <= size <= self._end - self._file.tell():
            raise self.damaged()
        data = bytearray(size)
        self._file.readinto(data)  # type: ignore[attr-defined]
        return data


@contextlib.contextmanager
def opened(path: str) -> Iterator[Reader | None]:
    """None if there is no such file."""
    if not os.path.exists(path):
        yield None
        return
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise _not_a_checkpoint(path)
    try:
        file = open(path, "rb")
    except OSError as error:
        raise CheckpointError(f"cannot read the checkpoint {path}: {error.strerror}.") from None
    with file:
        yield Reader(path, file)


def _not_a_checkpoint(path: str) -> CheckpointError:
    return CheckpointError(
        f"{path} is not a checkpoint, and will not be overwritten. Give checkpoint= the name of a new file."
    )
