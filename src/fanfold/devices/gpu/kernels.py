"""From a plan to code on a device: choosing a variant, and the caches on the way."""

from __future__ import annotations

import functools
from collections.abc import Set

from fanfold.compiler import ir
from fanfold.compiler.passes import optimize
from fanfold.devices.gpu.accumulators import Collector, collectors_for, inner_sink
from fanfold.devices.gpu.codegen.blueprint import Blueprint, Variant
from fanfold.devices.gpu.codegen.skeleton import ENTRY, write_source
from fanfold.devices.gpu.codegen.spreads import team_spreads
from fanfold.devices.gpu.codegen.uniforms import Uniforms
from fanfold.devices.gpu.drivers.protocol import Capabilities, Function
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.protocol import Plan
from fanfold.errors import DeviceError
from fanfold.library.subroutines import without_calls

_KEPT_KERNELS = 256
_NARROW_POSITIONS = 1 << 31
_UNIT_THREADS = 2048  # that a multiprocessor holds; a wave is this many for each
_SHORTEST_TEAM_SPREAD = 256
_GUESSED_SPREAD = 1024
_TEAM_OVERHEAD = 8192  # indexes that take as long as a team does to merge and round its totals


def position_limit(plan: Plan) -> int:
    """Most jobs' positions fit 32 bits, in which a GPU computes twice as fast."""
    is_narrow = plan.positions is not None and plan.positions <= _NARROW_POSITIONS
    return _NARROW_POSITIONS if is_narrow else ir.MAX_POSITIONS


def blueprint_for(plan: Plan, capabilities: Capabilities, threads: int | None = None) -> Blueprint[Collector]:
    uniforms = _prepared(plan.kernel, position_limit(plan))
    waves = (plan.positions or ir.MAX_POSITIONS) / (capabilities.units * _UNIT_THREADS)
    variant = Variant(threads, team=_suits_teams(plan, uniforms, waves), unrolled=waves > 1)
    return _blueprint(uniforms, capabilities, variant)


def _suits_teams(plan: Plan, uniforms: Uniforms, waves: float) -> bool:
    """Whether a group to each record would keep the device busier than a thread to each."""
    if not (spreads := team_spreads(uniforms.kernel)):
        return False
    known = uniforms.evaluate(plan.arguments)
    count = max(
        each.count.number if isinstance(each.count, ir.Constant) else known.get(each.count, _GUESSED_SPREAD)
        for each in spreads
    )
    # A quarter of a wave hides latency. But threads that each walk a row of their own do not coalesce.
    return count >= _SHORTEST_TEAM_SPREAD and count / (count + _TEAM_OVERHEAD) > min(4 * waves, 0.5)


@functools.lru_cache(_KEPT_KERNELS)
def _prepared(kernel: ir.Kernel, positions: int) -> Uniforms:
    return Uniforms(optimize(without_calls(kernel), {kernel.position: (0, positions - 1)}), positions)


@functools.lru_cache(_KEPT_KERNELS)
def _blueprint(uniforms: Uniforms, capabilities: Capabilities, variant: Variant) -> Blueprint[Collector]:
    return Blueprint(uniforms, capabilities, variant, collectors_for, inner_sink)


@functools.lru_cache(_KEPT_KERNELS)
def function_for(blueprint: Blueprint[Collector], misaligned: Set[ir.Array], context: Context) -> Function:
    source, most = write_source(blueprint, misaligned), context.capabilities.parameter_bytes
    if 8 * source.parameters + blueprint.uniforms.size * blueprint.uniforms_by_value > most:
        raise DeviceError(
            f"{context.name} cannot run this job: its {len(blueprint.uniforms.origins)} arrays and "
            f"{len(blueprint.sinks)} accumulators need more than {most:,} bytes of parameters. "
            'Stack the arrays into fewer, or use on="cpu".'
        )
    if source.has_fences and not context.capabilities.fences:
        raise DeviceError(
            f"{context.name} cannot run this job: it has no fence for the whole device, without which groups "
            'cannot pass rows or keys to one another. Use another device, or on="cpu".'
        )
    return _built(source.text, context)


@functools.lru_cache(_KEPT_KERNELS)
def _built(source: str, context: Context) -> Function:
    """Drivers keep binaries on disk, by their source too."""
    return context.build(source, [ENTRY])[ENTRY]
