"""Text that has no more after it than the IR promises."""

import ctypes
import mmap

import numpy as np

from fanfold.compiler.ir import TEXT_PADDING


def before_guard_page(data):
    """The bytes as a uint8 array. Its padding is junk, and ends at memory which cannot be read."""
    page, padded = mmap.PAGESIZE, len(data) + TEXT_PADDING
    size = -(-padded // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + page), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(page), 0) == 0
    memory[size - padded : size] = np.frombuffer(
        data + (b"a1, \n\xff.b" * TEXT_PADDING)[:TEXT_PADDING], np.uint8
    )
    return memory[size - padded : size - TEXT_PADDING]
