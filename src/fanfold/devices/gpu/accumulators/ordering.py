"""Putting a log's rows in order of position, on the device: count each record's rows, scan, and scatter.

The scan is a pyramid. Each level holds sums within runs of _RUN, and the runs' totals are the next level. A
record's first row goes to the sum of one entry from each level, so no pass back down is needed.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.gpu.accumulators.logs import LogReader
from fanfold.devices.gpu.accumulators.members import Host
from fanfold.devices.gpu.accumulators.storage import Storage
from fanfold.devices.gpu.codegen.dialects import CUDA, OPENCL
from fanfold.devices.gpu.drivers.protocol import Function
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.memory import Buffer

MOST_POSITIONS = 1 << 26
_RUN = 32
_THREADS = 64
# The host sorts this many rows sooner than the kernels could start, or one row in so many positions.
_FEW_ROWS, _SPARSE = 1 << 14, 512
_ENTRIES = ("count_rows", "scan_runs", "place_rows", "scatter")

_KERNELS = f"""
#define RUN {_RUN}
#define EACH(item, count) for (i64 item = (i64)group_index() * THREADS + thread_index(); item < (count); \\
                               item += (i64)group_count() * THREADS)

// A tag is a record's offset in the launch, then the row's number among the record's.
KERNEL void count_rows(GLOBAL const u64 *log, i64 tags, i64 rows, GLOBAL u32 *counts) {{
    EACH(row, rows) global_add_u32(counts + (log[tags + row] >> 32), 1);
}}

KERNEL void scan_runs(GLOBAL u32 *counts, i64 level, i64 size) {{
    EACH(run, (size + RUN - 1) / RUN) {{
        u32 total = 0;
        for (i64 item = run * RUN; item < size && item < (run + 1) * RUN; ++item) {{
            const u32 count = counts[level + item];
            counts[level + item] = total;
            total += count;
        }}
        counts[level + size + run] = total;
    }}
}}

// Each tag becomes its row's place.
KERNEL void place_rows(GLOBAL u64 *log, i64 tags, i64 rows, GLOBAL const u32 *counts, i64 positions) {{
    EACH(row, rows) {{
        const u64 tag = log[tags + row];
        u32 place = (u32)tag, item = (u32)(tag >> 32), level = 0;
        for (u32 size = (u32)positions; size > 1; level += size, size = (size + RUN - 1) / RUN, item /= RUN)
            place += counts[level + item];
        log[tags + row] = place;
    }}
}}

#define MOVE(type) ((GLOBAL type *)sorted)[log[places + row]] = ((GLOBAL const type *)(log + column))[row]
KERNEL void scatter(GLOBAL const u64 *log, i64 places, i64 rows, i64 column, i64 width, GLOBAL u64 *sorted) {{
    EACH(row, rows) {{
        if (width == 8) MOVE(u64);
        else if (width == 4) MOVE(u32);
        else if (width == 2) MOVE(u16);
        else MOVE(u8);
    }}
}}
"""

_built: weakref.WeakKeyDictionary[Context, dict[str, Function]] = weakref.WeakKeyDictionary()


def source_for(kind: str, threads: int = _THREADS) -> str:
    dialect = CUDA if kind == "cuda" else OPENCL
    return "\n".join(
        [f"#define THREADS {threads}", dialect.prelude, dialect.atomics()["global_add_u32"], _KERNELS]
    )


def in_order(
    host: Host, storage: Storage, reader: LogReader, rows: int, positions: int
) -> list[NDArray[Any]]:
    """The log's columns but the last, which is the tags."""
    if rows <= max(_FEW_ROWS, positions // _SPARSE, reader.fetched):
        *columns, tags = reader.columns(rows)
        order = tags.argsort()
        return [column[order] for column in columns]

    context, stream = host.context, host.stream
    threads = min(_THREADS, context.capabilities.max_threads)
    if context not in _built:
        _built[context] = context.build(source_for(context.capabilities.kind, threads), _ENTRIES)

    def launch(name: str, items: int, *arguments: Buffer | int) -> None:
        function = _built[context][name]
        groups = min(-(-items // threads), context.resident_groups(function, threads))
        stream.launch(
            function, groups, threads, [np.int64(a) if isinstance(a, int) else a for a in arguments]
        )

    log, start = storage.locate(reader.log.region)
    *starts, tags_start = ((start + reader.room * offset) // 8 for offset in reader.log.offsets)
    sizes = [positions]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // _RUN))
    counts = context.allocate(4 * sum(sizes))
    stream.fill(counts)
    launch("count_rows", rows, log, tags_start, rows, counts)
    for level, size in enumerate(sizes[:-1]):
        launch("scan_runs", sizes[level + 1], counts, sum(sizes[:level]), size)
    launch("place_rows", rows, log, tags_start, rows, counts, positions)
    ordered, columns = context.allocate(8 * rows), []
    for column, type in zip(starts, reader.log.types, strict=False):
        launch("scatter", rows, log, tags_start, rows, column, type.bits // 8, ordered)
        columns.append(stream.read(ordered, type.dtype, rows))
    return columns
