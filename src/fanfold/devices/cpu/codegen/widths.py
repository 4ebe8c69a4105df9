"""How many records a gang should hold."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

from numpy.typing import NDArray

from fanfold.compiler import ir, survey
from fanfold.compiler.passes.uniformity import is_divergent
from fanfold.devices.cpu.codegen.hot import hot_statements, usual_bits
from fanfold.devices.cpu.codegen.text import makes_text, reads_text
from fanfold.devices.cpu.targets import Target

_WIDEST = 64  # a mask's bits fit an i64
_REGISTERS_PER_VALUE = 4
# The processor overlaps the steps of a loop this short without help.
_SHORT_LOOP = 40
# Compile time grows with the instructions in a gang's code.
_INSTRUCTIONS = 3000
# In a body this short, what is done once a gang is much of the work.
_TINY_BODY = 6
# A gang waits about as long for a large dictionary however many keys it seeks, so a light body has this
# many lanes. More would make a small dictionary's gangs wait for their input.
_LOOKUP_BODY, _LOOKUP_LANES = 32, 32
_LOCAL_BYTES = 1 << 20
_CACHED_BYTES = 4 << 20
_LIGHT_SPREAD = 32  # statements
_BYTES_IN_A_STEP = 128  # that memory delivers while a gang takes one light step
_GATHERED_STRIDE = 32
_FULL_GANG = 32


def gang_width(body: ir.Block, varying: Set[ir.Value], target: Target) -> int:
    """Several registers to a value, so that each one's latency is hidden behind the others' work.

    In long dependent chains that pays even though values spill.
    """
    hot, parses = list(hot_statements(body)), parses_text(body, varying)
    if makes_text(body) or (parses and not _parses_in_step(hot, varying, target)):
        return 1
    bits = 64 if parses else max(usual_bits(body, varying), 32)
    registers = _REGISTERS_PER_VALUE
    seeks = any(isinstance(each, ir.Intern) and not each.dictionary.texts for each in hot)
    if any(isinstance(each, ir.Loop) and _prefers_fewer(each, varying, bits, target) for each in hot):
        registers //= 2
    elif seeks and len(hot) <= _LOOKUP_BODY:
        registers = _LOOKUP_LANES * bits // target.register_bits
    instructions = sum(
        max(result.type.bits // bits, 1)
        for each in hot
        for result in ir.results_of(each)
        if result in varying
    )
    while registers > 1 and registers * instructions > _INSTRUCTIONS:
        registers //= 2
    if bits == 64 and len(hot) <= _TINY_BODY and not seeks and not any(map(ir.blocks_of, hot)):
        # Memory is slow to take turns between arrays at eight lines each.
        takes_turns = target.register_bits == 512 and sum(isinstance(each, ir.Load) for each in hot) > 1
        registers *= 1 if takes_turns else 2
    width = min(target.register_bits // bits * registers, _WIDEST)
    while width > 1 and not locals_fit(body, width):
        width //= 2
    return width


def locals_fit(body: ir.Block, width: int) -> bool:
    """Whether a gang this wide can give each record its own local arrays."""
    return width * sum(local.size * local.type.bits // 8 for local in survey.locals_of(body)) <= _LOCAL_BYTES


def has_light_spreads(body: ir.Block) -> bool:
    spreads = [each for each in ir.walk(body) if isinstance(each, ir.Spread)]
    return all(survey.work(each.body.statements) <= _LIGHT_SPREAD for each in spreads)


def gains_by_sharing(array: NDArray[Any], records: int, is_light: bool) -> bool:
    """Whether so many records scan an array sooner together than each with its rows in the lanes.

    They do if those rows would have to be gathered, or would keep the lanes waiting for memory.
    """
    stride = abs(array.strides[0]) if array.ndim else 0
    if stride > _GATHERED_STRIDE and records >= _FULL_GANG:
        return True
    is_cached = stride == 0 or stride * len(array) <= _CACHED_BYTES
    return (
        is_light and not is_cached and records > 1 and min(records, _FULL_GANG) * stride >= _BYTES_IN_A_STEP
    )


def parses_text(body: ir.Block, varying: Set[ir.Value]) -> bool:
    """Whether lanes would each be at a different place in a different text."""
    stepping = set(survey.free_values(body)) & varying  # the position, and what is a fixed way from it
    for each in hot_statements(body):
        match each:
            case ir.Op(result, "add" | "sub", operands) if stepping.issuperset(varying & set(operands)):
                stepping.add(result)
            case ir.Load(_, ir.Matches()):
                return True
            case ir.Load(_, ir.Bytes(), address) if address in varying and address not in stepping:
                return True
    return False


def _parses_in_step(hot: Sequence[ir.Statement], varying: Set[ir.Value], target: Target) -> bool:
    """Whether records take the same steps however long their texts are, as in splitting and reading numerals.

    Alone, a record waits on one long chain of results. Lanes repay their scattered loads only in a full gang.
    """
    loops = [each for each in hot if isinstance(each, ir.Loop)]
    return (
        target.register_bits >= 256
        and len(hot) * _REGISTERS_PER_VALUE <= _INSTRUCTIONS
        and not any(isinstance(each, ir.Spread) for each in hot)
        and not any(is_divergent(loop, varying) or reads_text(loop.body) for loop in loops)
    )


def _prefers_fewer(loop: ir.Loop, varying: Set[ir.Value], bits: int, target: Target) -> bool:
    """Whether the lanes would wait long for the slowest, or a short loop would spill at every step."""
    diverges = is_divergent(loop, varying)
    if diverges and (loop.count is None or loop.count in varying):
        return True
    held = {*loop.carried, *survey.free_values(loop.body)}
    mask_and_result = 2 * diverges
    values = mask_and_result + sum(value.type.bits for value in held if value in varying) / bits
    return (
        survey.work(loop.body.statements) <= _SHORT_LOOP and values * _REGISTERS_PER_VALUE > target.registers
    )
