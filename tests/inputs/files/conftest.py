import pytest

from fanfold.inputs.files import extents, lines, scanning, streams, text


@pytest.fixture
def piece_bytes(monkeypatch):
    """Makes small files take the paths of large ones: many pieces, mapped, and scanned by native code."""

    def shrink(size):
        monkeypatch.setattr(lines, "PIECE_BYTES", size)
        monkeypatch.setattr(text, "PIECE_BYTES", size)
        monkeypatch.setattr(extents, "_LEAST_MAPPED", 1)
        monkeypatch.setattr(scanning, "_LEAST_NATIVE", 1)
        monkeypatch.setattr(streams, "_CHUNK_BYTES", size + 3)

    return shrink


@pytest.fixture
def write(tmp_path):
    def write(data, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return write
