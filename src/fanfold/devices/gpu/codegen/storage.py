"""Where a kernel's tables and locals are kept."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from fanfold.compiler import ir, survey
from fanfold.compiler.passes.uniformity import varying_values

_PRIVATE_BYTES = 4096  # of all a thread's locals
_FEWEST_THREADS = 64
_ALIGNMENT = 16


class Home(enum.Enum):
    # Registers, or else memory in which the hardware interleaves a warp's copies.
    PRIVATE = enum.auto()
    # Each thread has a bank to itself, so threads that use different indexes do not wait for one another.
    SHARED = enum.auto()
    # Global memory, with all threads' copies of an element side by side.
    INTERLEAVED = enum.auto()
    # Global memory, in one piece, since text is read through its address. It is as large as records need.
    ADDRESSED = enum.auto()


@dataclass(frozen=True)
class Storage:
    threads: int  # in a group: fewer than were asked for, if that lets a local be shared
    homes: dict[ir.Local, Home]
    tables: dict[ir.Table, int]  # each one's offset in `table_bytes`
    table_bytes: bytes

    def at(self, home: Home) -> list[ir.Local]:
        return [local for local, each in self.homes.items() if each is home]

    def bytes_at(self, home: Home) -> int:
        """For each thread."""
        return sum(map(size_of, self.at(home)))


def size_of(local: ir.Local) -> int:
    return -(-local.size * local.type.bits // 64) * 8


def plan_storage(kernel: ir.Kernel, threads: int, shared_bytes: int, *, may_shrink: bool) -> Storage:
    statements = [each for block in survey.bodies_of(kernel) for each in ir.walk(block)]
    accesses = [each for each in statements if isinstance(each, ir.Load | ir.Store)]
    buffers = dict.fromkeys(each.buffer for each in accesses)
    addressed = dict.fromkeys(each.target for each in buffers if isinstance(each, ir.AddressOf))
    totals = dict.fromkeys(
        total for each in statements if isinstance(each, ir.Spread) for total in each.totals
    )
    used = [*(buffers | addressed | totals)]

    homes = dict.fromkeys(totals, Home.PRIVATE)
    homes |= {local: Home.ADDRESSED for local in addressed if isinstance(local, ir.Local)}
    scattered = set() if totals else _scattered(kernel)
    shared = private = 0
    fewest = min(threads, _FEWEST_THREADS) if may_shrink else threads
    for local in sorted(
        (each for each in used if isinstance(each, ir.Local) and each not in homes), key=size_of
    ):
        size = size_of(local)
        if local in scattered and (shared + size) * fewest <= shared_bytes:
            homes[local], shared = Home.SHARED, shared + size
        elif private + size <= _PRIVATE_BYTES:
            homes[local], private = Home.PRIVATE, private + size
        else:
            homes[local] = Home.INTERLEAVED
    while shared * threads > shared_bytes:
        threads //= 2
    return Storage(threads, homes, *_packed([each for each in used if isinstance(each, ir.Table)]))


def _scattered(kernel: ir.Kernel) -> set[ir.Buffer]:
    """The buffers that a loop reads at indexes which differ between threads."""
    loops = [each for each in ir.walk(kernel.body) if isinstance(each, ir.Loop)]
    loads = [
        each
        for loop in loops
        for each in ir.walk(loop.body)
        if isinstance(each, ir.Load) and isinstance(each.buffer, ir.Local)
    ]
    varying = varying_values(kernel.body, {kernel.position}) if loads else set()
    return {load.buffer for load in loads if load.index in varying}


def _packed(tables: list[ir.Table]) -> tuple[dict[ir.Table, int], bytes]:
    """Tables are data rather than source, which would be slow to compile. Any may be read as text."""
    offsets, data = {}, bytearray()
    for table in tables:
        offsets[table] = len(data)
        data += table.data.tobytes() + bytes(-table.data.nbytes % _ALIGNMENT)
    return offsets, bytes(data) + bytes(ir.TEXT_PADDING)
