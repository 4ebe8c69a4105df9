import itertools
import random

import numpy as np
import pytest
from guard_pages import before_guard_page

from fanfold.inputs.files import scanning


@pytest.fixture(autouse=True)
def native(piece_bytes):
    piece_bytes(1)


def followed_by(data, rest):
    return before_guard_page(data + rest)[: len(data)]


@pytest.mark.parametrize("density", [0, 0.02, 0.3, 1])
def test_line_starts(density):
    rng = random.Random(1)
    for size in range(1, 200):
        data = bytes(10 if rng.random() < density else 65 for _ in range(size))
        starts = [0, *(offset + 1 for offset, byte in enumerate(data) if byte == 10)]
        assert scanning.scan(followed_by(data, b"\n" * (size % 70))).starts[:-1].tolist() == starts


def test_lines_may_be_far_denser_than_the_first_ones():
    data = b"a" * 10_000 + b"\n" * 5_000
    assert scanning.scan(followed_by(data, b"")).starts[1:-1].tolist() == list(range(10_001, 15_001))


def test_a_scan_notices_cr_and_non_ascii_bytes():
    for offset in range(130):
        for byte, flags in ((65, (False, False)), (13, (True, False)), (128, (False, True))):
            data = np.full(200, 65, np.uint8)
            data[offset] = byte
            assert scanning.scan(data[:130])[1:] == flags


def test_utf8_is_judged_as_python_does():
    edges = [0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5]
    memory = np.empty(256, np.uint8)
    for number, sequence in enumerate(itertools.product(edges, edges, edges[::3], edges[::3])):
        data = b"a" * (27 + number % 7) + bytes(sequence[: 4 - number % 5 // 3]) + b"b" * (number % 11 // 6)
        memory[:] = 0x80
        memory[: len(data)] = list(data)
        is_faulty = data.decode(errors="ignore").encode() != data
        assert scanning._validator()(memory.ctypes.data, len(data)) == is_faulty, data
    every = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)])).encode()
    data = before_guard_page(every)
    assert not scanning._validator()(data.ctypes.data, data.size)
