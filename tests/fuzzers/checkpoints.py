"""Checkpoints whose checksum is right and whose frames are not. None may crash or hang the job.

An input is a byte that picks a job, and then each frame's JSON and arrays, with a mark between. Lengths, the
job's digests and the checksum are filled in, since the search would never get past those.
"""

import contextlib
import functools
import hashlib
import json
import math
import struct
import traceback

import numpy as np
import pytest

import fanfold as ff
from fanfold.checkpoints import checkpoint, container, forms, parts
from fuzzers.files import written

STEERING = (checkpoint, container, forms, parts)
_MARK = b"\xfe\xfd"
_IDENTITY = ("setting", "digests", "shapes")
_RECORDS = 6000
_WORDS = [b"a", b"bc", b"def"]
_CPU = ff.cpu(1)


def _add(a, b):
    return a + b


def _number(i):
    return i / 3 if i % 2000 == 0 else None


def _by_number(i):
    return (i % 3, i) if i % 2000 == 0 else None


def _by_word(i):
    return ((_WORDS[i % 3], i % 7), (_WORDS[i % 2], i)) if i % 2000 == 0 else None


def _by_line(line):
    return line, len(line)


_JOBS = [
    ff.Job(_number, (ff.stats, ff.top(2), ff.reducer(_add, 0.0), ff.collect)),
    ff.Job(_by_number, ff.by_key((ff.sum, ff.max, ff.reducer(_add, 0)), keys=3)),
    ff.Job(_by_number, ff.by_key((ff.mean, ff.top(2), ff.reducer(_add, 0), ff.collect))),
    ff.Job(_by_word, ff.by_key((ff.count, ff.min, ff.collect))),
    ff.Job(_by_line, ff.by_key(ff.sum)),
]


@functools.cache
def _input_of(job):
    return ff.lines(written(b"a\nbc\n" * (_RECORDS // 2), "lines")) if job is _JOBS[-1] else range(_RECORDS)


@functools.cache
def _saved(job):
    """The frames of a real checkpoint."""
    (path := written(b"")).unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
        patch.setattr(checkpoint, "WORK_PER_SAVE", 0)
        with contextlib.closing(job.watch(_input_of(job), checkpoint=path, on=_CPU)) as values:
            next(values), next(values)
    frames = []
    with container.opened(str(path)) as reader, contextlib.suppress(ff.CheckpointError):  # at their end
        frames.extend(reader)
    return frames


def seeds():
    for number, job in enumerate(_JOBS):
        chunks = []
        for fields, arrays in _saved(job):
            kinds = [[array.dtype.str, *array.shape] for array in arrays]
            kept = {name: value for name, value in fields.items() if name not in _IDENTITY}
            chunks += json.dumps(kept | {"arrays": kinds}).encode(), b"".join(map(np.ndarray.tobytes, arrays))
        yield bytes([number]) + _MARK.join(chunks)


def _frame(text, raw, header):
    with contextlib.suppress(Exception):  # then it goes as it is
        fields = json.loads(text)
        if fields["kind"] == "header":
            text = json.dumps({name: header[name] for name in _IDENTITY} | fields).encode()
        size = sum(np.dtype(code).itemsize * math.prod(shape) for code, *shape in fields["arrays"])
        raw = raw[:size].ljust(min(size, 1 << 16), b"\0")
    return struct.pack("<Q", len(text)) + text + raw


def resume(data):
    job, chunks = _JOBS[sum(data[:1]) % len(_JOBS)], [*data[1:].split(_MARK), b""]
    frames = [_frame(*pair, _saved(job)[0].fields) for pair in zip(chunks[::2], chunks[1::2], strict=False)]
    body = b"".join([container.MAGIC, struct.pack("<I", 1), *frames])
    path = written(body + hashlib.sha256(body).digest())
    return job.run(_input_of(job), checkpoint=path, on=_CPU, progress=False)


def check(data):
    try:
        resume(data)
    except ff.Error:
        pass
    except (IndexError, ValueError, ArithmeticError) as error:
        # Parts that are each sound may contradict one another, as a count of three and no minimum do.
        if not any(entry.name == "finish" for entry in traceback.extract_tb(error.__traceback__)):
            raise
