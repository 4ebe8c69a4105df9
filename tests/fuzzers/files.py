"""What the fuzzers of files share."""

import contextlib
import functools
import tempfile
from pathlib import Path

import pytest

from fanfold.inputs.files import extents, lines, scanning, streams
from fanfold.inputs.tables.csv import cutting


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="fuzzer")


def written(data, name="data"):
    path = Path(_folder().name, name)
    path.write_bytes(data)
    return path


@contextlib.contextmanager
def pieces_of(size):
    """Small files take the paths of large ones: many pieces, mapped, and scanned by native code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "PIECE_BYTES", size)
        patch.setattr(streams, "_CHUNK_BYTES", size + 3)
        patch.setattr(cutting, "BLOCK_BYTES", size)
        patch.setattr(cutting, "FIRST_BYTES", size)
        patch.setattr(extents, "_LEAST_MAPPED", 1)
        patch.setattr(scanning, "_LEAST_NATIVE", 1)
        yield
