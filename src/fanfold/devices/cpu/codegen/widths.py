"""How many records a gang should hold."""

from __future__ import annotations

from collections.abc import Set

from fanfold.compiler import ir
from fanfold.devices.cpu.codegen import survey
from fanfold.devices.cpu.targets import Target

_WIDEST = 64  # a mask's bits fit an i64
_LOCAL_BYTES = 1 << 20


def gang_width(body: ir.Block, varying: Set[ir.Value], target: Target) -> int:
    """Several registers to a value, so that one's latency is hidden behind the others' work."""
    bits = max(survey.usual_bits(body, varying), 32)
    width = min(target.register_bits // bits * (4 if bits == 64 or target.registers > 16 else 2), _WIDEST)
    local_bytes = sum(local.size * local.type.bits // 8 for local in survey.locals_of(body))
    while width > 1 and width * local_bytes > _LOCAL_BYTES:
        width //= 2
    return width
