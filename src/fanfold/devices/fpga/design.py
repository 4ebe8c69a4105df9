"""A kernel's hardware, as the host knows it. Its Verilog is made only when it is needed."""

from __future__ import annotations

import functools
import hashlib
import struct
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.interpreter import all_stop
from fanfold.devices.fpga.accumulators import accumulator_for
from fanfold.devices.fpga.pipeline import compile_core
from fanfold.devices.fpga.refusals import refusal
from fanfold.devices.fpga.registers import FIRST_ACCUMULATOR_SOURCE, IDENTITY_WORDS, PARAM_WORDS
from fanfold.devices.fpga.shell.bridge import Bridge
from fanfold.devices.fpga.shell.collector import Collector
from fanfold.devices.fpga.shell.lane import Lane
from fanfold.devices.fpga.shell.top import Top
from fanfold.devices.fpga.verilog import identifier, verilog_module
from fanfold.devices.protocol import Arguments, Plan
from fanfold.disk_cache import key_for, source_digest
from fanfold.tool_cache import cached

_REMEMBERED = 32
# Half as many again as the chip has. Nearer than that, only synthesis can tell.
_HOPELESS_LUTS = 125_000


class Design:
    """Raises CompileError for a kernel that cannot be hardware."""

    def __init__(self, kernel: ir.Kernel, arguments: Arguments) -> None:
        self.name = f"fanfold_{identifier(kernel.name)}"
        self.blueprint = blueprint = compile_core(kernel, arguments)
        kinds = blueprint.kernel.accumulators
        self.accumulators = [self._accumulator(place, kind) for place, kind in enumerate(kinds)]
        self.record_bytes = -(-blueprint.record_bits // 8)
        collected = [each.record_words for each in self.accumulators if isinstance(each, Collector)]
        self.beat_words = 1 + max(collected, default=1)
        self.source_bits = (FIRST_ACCUMULATOR_SOURCE + len(kinds) - 1).bit_length()
        # The fixed tree is folded best where a core has neighbouring records.
        self.folds_in_order = any(isinstance(kind, ir.Fold) and kind.keys is None for kind in kinds)
        self.sends_while_running = any(isinstance(kind, ir.Fold | ir.Append) for kind in kinds)
        self.stoppers = len(kinds) if all_stop(kinds) else 0
        self._refuse_too_much()

    def _refuse_too_much(self) -> None:
        costs = self.blueprint.costs()
        if (luts := sum(cost.luts for cost in costs.values())) > _HOPELESS_LUTS:
            why = (
                f"It needs about {round(luts, -3):,} LUTs, far more than the chip has, and this line the "
                "most. Use narrower types, or a loop in place of operations on long rows."
            )
            raise refusal("this much logic", why, max(costs, key=lambda line: costs[line].luts * bool(line)))
        if (words := sum(-(-each.bits // 32) for each in self.blueprint.registers)) > PARAM_WORDS:
            advice = f"The register map has room for {PARAM_WORDS:,}. Pass them as an array."
            raise refusal(f"{words:,} words of params", advice, None)

    def _accumulator(self, place: int, kind: ir.Accumulator) -> Any:
        columns, slack = self.blueprint.columns[place], self.blueprint.slack
        if isinstance(kind, ir.Append):
            return Collector(kind, [known.shape for known in columns], slack)
        emits = (each for each in ir.walk(self.blueprint.kernel.body) if isinstance(each, ir.Emit))
        location = next((each.location for each in emits if each.accumulator is kind), None)
        latency = self.blueprint.fold_latency(place) if isinstance(kind, ir.Fold) else 0
        return accumulator_for(kind, columns, location, slack=slack, latency=latency)

    def build_accumulator(self, place: int, core: Any) -> Any:
        is_fold = isinstance(self.blueprint.kernel.accumulators[place], ir.Fold)
        return self.accumulators[place].build(core.combiner(place) if is_fold else None)

    @functools.cached_property
    def lane_verilog(self) -> str:
        def make(folder: Path) -> None:
            (folder / "lane.v").write_text(verilog_module(f"{self.name}_lane", Lane(self)))

        units = [each.identity for each in self.accumulators if not isinstance(each, Collector)]
        key = key_for(source_digest(), version("amaranth"), self.name, self.blueprint.identity, *units)
        return (cached("fpga/lanes", key, make) / "lane.v").read_text()

    @functools.cached_property
    def identity(self) -> tuple[int, ...]:
        """Tells this hardware from any other. It does not depend on the number of cores."""
        return struct.unpack_from(f"<{IDENTITY_WORDS}I", hashlib.sha256(self.lane_verilog.encode()).digest())

    @property
    def identity_text(self) -> str:
        return "".join(f"{word:08x}" for word in self.identity)

    def top_verilog(self, cores: int) -> str:
        """The module `name`, which has copies of the module `name`_lane in it."""
        return verilog_module(self.name, Top(self, cores), "aclk", "aresetn")

    def axi_verilog(self, cores: int) -> str:
        return f"{self.top_verilog(cores)}\n{self.lane_verilog}"

    def bridge_verilog(self, cores: int) -> str:
        """The module `name`_serial, which has the module `name` in it."""
        return verilog_module(f"{self.name}_serial", Bridge(self, cores), "clk", "rstn")

    def serial_verilog(self, cores: int) -> str:
        return f"{self.bridge_verilog(cores)}\n{self.axi_verilog(cores)}"


_designs: dict[tuple[object, ...], Design] = {}
_remembering = threading.Lock()


def design_for(plan: Plan) -> Design:
    """Of its arguments, only the arrays' layouts matter: they size its RAMs."""
    key = (
        plan.kernel,
        *((each.shape, each.strides) for each in plan.arguments if isinstance(each, np.ndarray)),
    )
    design = _designs.get(key) or Design(plan.kernel, plan.arguments)
    with _remembering:
        _designs[key] = design
        if len(_designs) > _REMEMBERED:
            del _designs[next(iter(_designs))]
    return design
