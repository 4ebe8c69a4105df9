"""The frames between Storm and a Python task. What is read is written back as it was, and never trusted."""

import contextlib
import io

import pytest

import fanfold as ff
from fanfold.stream.storm import frames, payloads
from fanfold.stream.storm.frames import Frame, FrameWriter, Part

STEERING = (frames, payloads)


def _encoded(sent):
    writer = FrameWriter(file := io.BytesIO())
    for frame in sent:
        writer.write(frame)
    return file.getvalue()


def seeds():
    parts = [Part(payloads.Seal(b"another key").sealed([1, 2]), 3, 4), Part(b"")]
    return [_encoded([Frame(frames.MESSAGE, -5, parts), Frame(frames.ACK, 1 << 40), Frame(frames.STOP)])]


def check(data):
    stream, received, taken = io.BytesIO(data), [], 0
    with contextlib.suppress(EOFError, ff.InputError):
        while True:
            received.append(frames.read_frame(stream))
            taken = stream.tell()
    assert _encoded(received) == data[:taken]
    for part in (part for frame in received for part in frame.parts):
        with pytest.raises(payloads.Unsigned):
            payloads.Seal(b"key").unsealed(part.payload)
    sent = Frame(frames.EMIT, -len(data), [Part(each, len(each), 1) for each in data.split(b"\0")])
    assert frames.read_frame(io.BytesIO(_encoded([sent]))) == sent
