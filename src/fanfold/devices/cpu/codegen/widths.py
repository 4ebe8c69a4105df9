"""How many records a gang should hold."""

from __future__ import annotations

from collections.abc import Set

from fanfold.compiler import ir
from fanfold.compiler.passes.uniformity import is_divergent
from fanfold.devices.cpu.codegen import survey
from fanfold.devices.cpu.targets import Target

_WIDEST = 64  # a mask's bits fit an i64
_REGISTERS_PER_VALUE = 4
# The processor overlaps the steps of a loop this short without help.
_SHORT_LOOP = 40
# Compile time grows with the instructions in a gang's code.
_INSTRUCTIONS = 3000
_LOCAL_BYTES = 1 << 20


def gang_width(body: ir.Block, varying: Set[ir.Value], target: Target) -> int:
    """Several registers to a value, so that each one's latency is hidden behind the others' work.

    In long dependent chains that pays even though values spill. In a short loop, spills cost more.
    """
    bits = max(survey.usual_bits(body, varying), 32)
    hot = list(survey.hot_statements(body))
    loops = [
        each for each in hot if isinstance(each, ir.Loop) and survey.work(each.body.statements) <= _SHORT_LOOP
    ]
    held = max((_bits_held(loop, varying, bits) for loop in loops), default=0) / bits
    registers = (
        _REGISTERS_PER_VALUE // 2 if held * _REGISTERS_PER_VALUE > target.registers else _REGISTERS_PER_VALUE
    )
    instructions = sum(not varying.isdisjoint(ir.results_of(statement)) for statement in hot)
    while registers > 1 and registers * instructions > _INSTRUCTIONS:
        registers //= 2
    width = min(target.register_bits // bits * registers, _WIDEST)
    local_bytes = sum(local.size * local.type.bits // 8 for local in survey.locals_of(body))
    while width > 1 and width * local_bytes > _LOCAL_BYTES:
        width //= 2
    return width


def _bits_held(loop: ir.Loop, varying: Set[ir.Value], mask_bits: int) -> int:
    """What each lane keeps from one step to the next."""
    held = {*loop.carried, *survey.free_values(loop.body)}
    mask_and_result = 2 * mask_bits if is_divergent(loop, varying) else 0
    return mask_and_result + sum(value.type.bits for value in held if value in varying)
