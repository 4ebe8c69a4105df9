"""Chooses the hardware for an accumulator, or says why there is none."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.fpga import chip
from fanfold.devices.fpga.accumulators.folds import KeyedFold, TreeFold
from fanfold.devices.fpga.accumulators.least import LeastRows
from fanfold.devices.fpga.accumulators.sums import FloatSum, IntegerSum
from fanfold.devices.fpga.accumulators.unit import Design
from fanfold.devices.fpga.operators import Known
from fanfold.devices.fpga.refusals import refusal

# The bits of kept rows that would take half of the chip's logic.
_SORTED_BITS = 10_000


def accumulator_for(
    accumulator: ir.Accumulator,
    columns: Sequence[Known] | None = None,
    location: ir.Location | None = None,
    *,
    slack: int = 0,
    latency: int = 0,
) -> Design:
    """Raises CompileError at `location`. An `ir.Append` keeps nothing on the chip, and has no design.

    For a Fold, `slack` rows may come after it says that it has no room, and its function has this `latency`.
    """
    design = _design(accumulator, tuple(columns or ()), slack, latency)
    if isinstance(design, LeastRows) and design.keep * design.row_bits > _SORTED_BITS:
        why = f"Each takes a comparator, and there is room for {_SORTED_BITS // design.row_bits}. Keep fewer."
        raise refusal(f"ff.top({design.keep})", why, location)
    if design.ram_bits > chip.RAM_BITS:
        most = chip.RAM_BITS * design.keys // design.ram_bits
        why = f"Block RAM has room for {most:,} such keys. Use fewer keys or bins, or a narrower type."
        raise refusal(f"{design.keys:,} keys", why, location)
    return design


def _design(accumulator: ir.Accumulator, columns: tuple[Known, ...], slack: int, latency: int) -> Design:
    keys = accumulator.keys or 1
    match accumulator:
        case ir.Sum(type=type):
            return (FloatSum if type.is_float else IntegerSum)(keys, columns or (Known.of(type),))
        case ir.Least(keep=keep):
            return LeastRows(keys, columns or tuple(map(Known.of, accumulator.types)), keep)
        case ir.Fold():
            # The function's results may be outside the ranges of the rows that the core emits.
            whole = tuple(Known.of(value.type) for value in accumulator.left)
            return (TreeFold if accumulator.keys is None else KeyedFold)(
                keys, whole, slack, latency, accumulator
            )
    raise AssertionError("appended rows go straight to the host, and the pipeline refuses hashed keys")
