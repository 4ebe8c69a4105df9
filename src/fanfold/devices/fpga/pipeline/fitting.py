"""Trades speed for area when a core would not fit: each operator serves several statements, in turn."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping

from fanfold.devices.fpga import chip
from fanfold.devices.fpga.pipeline.arithmetic import UnitKind
from fanfold.devices.fpga.pipeline.assembly import Pipeline
from fanfold.devices.fpga.pipeline.costs import Cost, costs_by_line
from fanfold.devices.fpga.pipeline.netlist import Kind

# What can be routed on an LFE5U-85F, less the accumulators and the interface.
WHOLE_CHIP = Cost(luts=52_000, dsps=150, ram_bits=chip.RAM_BITS)
# A shared operator has to be general, and needs multiplexers.
_PRICE_OF_SHARING = 2


def fitted(build: Callable[[Mapping[UnitKind, int]], Pipeline], budget: Cost) -> Pipeline:
    """`build` takes the most operators that there may be of each kind. Failing a fit, gives the least."""
    best = build({})
    operators = (cell.detail for cell in best.schedule.stages if cell.kind is Kind.OPERATOR)
    counts = Counter(request.kind for request in operators if request.is_large)
    least = excess = _excess(best, budget)
    turns = 1
    while excess > 1 and turns < max(counts.values(), default=0):
        turns = math.ceil(turns * excess * _PRICE_OF_SHARING)
        pipeline = build({kind: -(-count // turns) for kind, count in counts.items()})
        if (excess := _excess(pipeline, budget)) < least:
            best, least = pipeline, excess
    return best


def _excess(pipeline: Pipeline, budget: Cost) -> float:
    costs = costs_by_line([pipeline]).values()
    return max(sum(cost.luts for cost in costs) / budget.luts, sum(cost.dsps for cost in costs) / budget.dsps)
