"""The slow steps from a kernel to object code. A process that finds all in the cache never loads them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fanfold import disk_cache
from fanfold.compiler import ir, survey
from fanfold.compiler.passes import optimize
from fanfold.compiler.passes.independence import loops_to_share
from fanfold.compiler.passes.recurrences import carry_recurrences
from fanfold.compiler.passes.scans import shared_scans
from fanfold.compiler.passes.uniformity import varying_values
from fanfold.compiler.printer import format_kernel
from fanfold.devices.cpu.accumulators.summaries import without_summarised
from fanfold.devices.cpu.blueprint import Blueprint, widest_gang
from fanfold.devices.cpu.codegen.sweep import find_rows
from fanfold.devices.cpu.codegen.widths import gang_width, has_light_spreads
from fanfold.devices.cpu.native import Interface
from fanfold.devices.cpu.targets import Target
from fanfold.devices.cpu.variants import RowLength, Traits
from fanfold.native import jit

# A record that may run this many statements is worth a core of its own.
_HEAVY_WORK = 1 << 12


def optimized(kernel: ir.Kernel) -> ir.Kernel:
    kernel = optimize(without_summarised(kernel))
    return replace(kernel, body=carry_recurrences(kernel.body))


def traits_of(original: ir.Kernel, kernel: ir.Kernel, target: Target) -> Traits:
    """`kernel` is the original after the passes."""
    body = kernel.body
    wanted = gang_width(body, varying_values(body, {kernel.position}), target)
    row_lengths = [
        RowLength(None, int(rows.length.number))
        if isinstance(rows.length, ir.Constant)
        else RowLength(original.arguments.index(rows.length), 0)
        for rows in find_rows(kernel)
    ]
    scanned = {array for arrays in shared_scans(original).values() for array in arrays}
    return Traits(
        width=widest_gang(kernel, wanted),
        register_lanes=target.register_bits // 32,
        is_heavy=survey.work(body.statements) >= _HEAVY_WORK,
        row_lengths=tuple(row_lengths),
        shares_loops=bool(loops_to_share(kernel)),
        scanned=tuple(map(original.arguments.index, scanned)),
        has_light_spreads=has_light_spreads(body),
    )


def interface_of(blueprint: Blueprint) -> Interface:
    return Interface(
        blueprint.variant.width,
        blueprint.symbols,
        blueprint.feeders,
        blueprint.pairs,
        blueprint.checks,
        blueprint.watcher,
        blueprint.stops,
        ir.subroutines_of(blueprint.kernel),
    )


def image_of(blueprint: Blueprint, offered: Mapping[str, bytes]) -> tuple[str, bytes]:
    """A digest and the object code. Kernels that are the same after the passes share it, on disk."""
    host = jit.host()
    digest = disk_cache.key_for(
        disk_cache.source_digest(),
        format_kernel(blueprint.kernel),
        repr(blueprint.variant),
        repr(blueprint.target),
        host.triple,
        host.compiler,
    )
    return digest, offered.get(digest) or disk_cache.remembered(
        "cpu", digest, lambda: jit.compile_object(blueprint.source(), blueprint.target)
    )
