"""Buffers beside memory that cannot be touched, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np

from fanfold.compiler.ir import TEXT_PADDING

PAGE = mmap.PAGESIZE


def _whole_pages(size):
    return -(-size // PAGE) * PAGE


def _fenced(size, gaps=()):
    """Zeroed pages between two guard pages, with another at each of these offsets."""
    pages = mmap.mmap(-1, _whole_pages(size) + 2 * PAGE, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    memory = np.frombuffer(pages, np.uint8)
    for offset in (-PAGE, *gaps, _whole_pages(size)):
        address = ctypes.c_void_p(memory.ctypes.data + PAGE + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    return memory[PAGE:-PAGE]


def beside_guard_page(data, side):
    """A copy of an array whose "start" or "end" is at a guard page."""
    memory = _fenced(data.nbytes)
    start = 0 if side == "start" else len(memory) - data.nbytes
    copy = memory[start : start + data.nbytes].view(data.dtype).reshape(data.shape)
    copy[...] = data
    return copy


def before_guard_page(data):
    """The bytes as a uint8 array, with no more after it than the IR promises. That padding is junk."""
    junk = (b"a1, \n\xff.b" * TEXT_PADDING)[:TEXT_PADDING]
    return beside_guard_page(np.frombuffer(data + junk, np.uint8), "end")[:-TEXT_PADDING]


def guard_cpu_memory(side):
    """From now on, in this process, the CPU's tables and each part of each frame lie beside a guard page.

    The parts are accumulators' state, queues, local arrays and scratch. Each keeps its alignment, so up to a
    cache line may lie between its end and the guard. Call this before anything is compiled.
    """
    from fanfold import disk_cache
    from fanfold.devices.cpu import frame, kernels

    page, line = PAGE // frame.SLOT, frame.CACHE_LINE // frame.SLOT

    def skipped(slots):
        alignment = min(line, 1 << (slots - 1).bit_length())
        return 0 if side == "start" else -slots % page // alignment * alignment

    class SpacedLayout(frame.Layout):
        def __init__(self):
            super().__init__()
            self.gaps = []

        def reserve(self, slots):
            first = self.slots + (skipped(slots) if self.slots else 0)  # the failure record stays at 0
            end = -(-(first + slots) // page) * page
            self.gaps.append(end * frame.SLOT)
            self.slots = end + page
            return first

    class FrameSlots(int):
        """A frame's size, which takes its gaps along to `zeros`."""

    def spaced_native(prepared, variant, native=kernels.Prepared.native):
        made = native(prepared, variant)
        if not isinstance(made.frame_slots, FrameSlots):
            blueprint = prepared.blueprint(variant)
            blueprint.source()
            made.frame_slots = FrameSlots(made.frame_slots)
            made.frame_slots.gaps = blueprint._layout.gaps
        return made

    def zeros(slots, **_):
        memory = _fenced(slots * frame.SLOT, getattr(slots, "gaps", ())).view(np.int64)
        start = 0 if side == "start" else -slots % page // line * line
        return memory[start : start + slots]

    # Processes without guards share the cache, and lay frames out differently.
    fingerprint = f"{disk_cache.fingerprint()}, guarded at the {side}"
    frame.Layout, frame.zeros = SpacedLayout, zeros
    kernels.Prepared.native = spaced_native
    disk_cache.fingerprint = disk_cache.source_digest = lambda: fingerprint
