"""A compiled core, as the host and the top level know it."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.passes import optimize
from fanfold.compiler.passes.footprint import Footprint, extent
from fanfold.compiler.printer import format_kernel
from fanfold.devices.fpga import chip
from fanfold.devices.fpga.accumulators import lower_spreads
from fanfold.devices.fpga.operators import Known, enforce_bounds
from fanfold.devices.fpga.pipeline.assembly import column_types, fold_pipeline, mapper_pipeline
from fanfold.devices.fpga.pipeline.core import Core
from fanfold.devices.fpga.pipeline.costs import Cost, costs_by_line
from fanfold.devices.fpga.pipeline.fitting import WHOLE_CHIP, fitted
from fanfold.devices.fpga.pipeline.host import Host, indexes_within
from fanfold.devices.fpga.pipeline.rendering import identifier
from fanfold.devices.fpga.pipeline.storage import Rom
from fanfold.devices.fpga.pipeline.views import View, power_of_two
from fanfold.devices.fpga.refusals import refusal
from fanfold.devices.protocol import Arguments
from fanfold.errors import InputError


class Register(NamedTuple):
    name: str
    bits: int


class Memory(NamedTuple):
    name: str
    bits: int
    depth: int


def compile_core(kernel: ir.Kernel, arguments: Arguments, budget: Cost = WHOLE_CHIP) -> Blueprint:
    """Of the arguments, only the sizes of arrays shape the hardware. Raises CompileError.

    A core that would take more than the budget reuses its operators, and takes several cycles a record.
    """
    return Blueprint(optimize(enforce_bounds(lower_spreads(kernel))), arguments, budget)


def _never() -> None:
    pass


class Blueprint:
    """A run is a range of positions that does not cross a multiple of 2 ** 32."""

    def __init__(self, kernel: ir.Kernel, arguments: Arguments, budget: Cost) -> None:
        self.kernel, self._budget = kernel, budget
        depth_of = functools.partial(self._depth_of, arguments)
        self.mapper = fitted(functools.partial(mapper_pipeline, kernel, depth_of), budget)
        self.folds = {
            place: fold_pipeline(kernel, fold, depth_of)
            for place, fold in enumerate(kernel.accumulators)
            if isinstance(fold, ir.Fold)
        }
        self.pipelines = self.mapper, *self.folds.values()
        self._refuse_too_much_ram()

        self.registers = tuple(
            Register(identifier(value.name, "param"), len(cell.outputs))
            for pipeline in self.pipelines
            for value, cell in pipeline.statics.items()
        )
        self.memories = tuple(
            Memory(identifier(rom.view.name), rom.view.bits, rom.depth)
            for pipeline in self.pipelines
            for rom in pipeline.filled_roms
        )
        self.columns = tuple(
            self.mapper.columns.get(accumulator) or tuple(map(Known.of, column_types(accumulator)))
            for accumulator in kernel.accumulators
        )
        self.record_bits = sum(load.result.type.bits for load in self.mapper.fields)
        self.depth = self.mapper.schedule.depth
        self.loops = self.mapper.occupied is not None
        # How many more rows an accumulator can be given once it has said that it has no room.
        self.slack = self.depth + self.mapper.schedule.period * self.loops + 3

    @functools.cached_property
    def identity(self) -> str:
        """Equal only for equal hardware."""
        return hashlib.sha256(
            f"{format_kernel(replace(self.kernel, summaries=()))}{self.memories}{self._budget}".encode()
        ).hexdigest()

    def core(self) -> Core:
        return Core(self.kernel, self.mapper, self.folds, self.columns)

    def fold_latency(self, place: int) -> int:
        """Of the function of the Fold that has this place among the accumulators."""
        return self.folds[place].schedule.depth

    def costs(self) -> dict[ir.Location | None, Cost]:
        return costs_by_line(self.pipelines)

    def register_values(
        self, arguments: Arguments, start: int, poll: Callable[[], None] = _never
    ) -> list[int]:
        """For a run from `start`. `poll` is called at each step of a loop, and may raise."""
        values = []
        for pipeline in self.pipelines:
            host = Host(self.kernel, pipeline.staged, arguments, start, poll)
            host.run_all()
            values += [
                host.bits(value) % (1 << len(cell.outputs)) for value, cell in pipeline.statics.items()
            ]
        return values

    def record_data(self, arguments: Arguments, start: int, stop: int) -> NDArray[np.uint8]:
        """A row of `record_bits // 8` bytes for each record."""
        host = Host(self.kernel, self.mapper.staged, arguments, start, _never)
        return host.records(self.mapper.fields, stop - start)

    def memory_contents(self, arguments: Arguments, start: int, stop: int) -> list[NDArray[np.uint64]]:
        """Each is written from address 0. They depend on the run only if `is_windowed`."""
        contents = []
        for pipeline in self.pipelines:
            if pipeline.filled_roms:
                host = Host(self.kernel, pipeline.staged, arguments, start, _never)
                if any(isinstance(rom.view.buffer, ir.Local) for rom in pipeline.filled_roms):
                    host.run_all()
                contents += [
                    self._contents(host, rom, arguments, start, stop) for rom in pipeline.filled_roms
                ]
        return contents

    def is_windowed(self, arguments: Arguments) -> bool:
        """Whether some memory holds only the part of its array that a run reads."""
        return any(self._windows(arguments))

    def longest_run(self, arguments: Arguments, start: int, stop: int) -> int:
        """How many of these records to run at once, so that the memories can hold what they read."""
        count = stop - start
        for rom in self._windows(arguments):
            while (words := len(self._words(rom.view, arguments, range(start, start + count)))) > rom.depth:
                if count == 1:
                    raise InputError(
                        f"record {start:,} may read {words:,} elements of {rom.view.buffer.name}, and the "
                        f'FPGA design has RAM for {rom.depth:,}. Use a smaller array, or run with on="cpu".'
                    )
                count //= 2
        return count

    def _windows(self, arguments: Arguments) -> Iterator[Rom]:
        roms = (rom for pipeline in self.pipelines for rom in pipeline.filled_roms)
        return (rom for rom in roms if len(self._words(rom.view, arguments)) > rom.depth)

    @functools.cached_property
    def _footprint(self) -> Footprint:
        return Footprint(self.kernel)

    def _words(self, view: View, arguments: Arguments, run: range | None = None) -> range:
        """All that the view has, or those that a run may read."""
        buffer = view.buffer
        if not isinstance(buffer, ir.Array):
            return range(buffer.size if isinstance(buffer, ir.Local) else buffer.data.size)
        place = self.kernel.arguments.index(buffer)
        if run is None:
            return view.words(indexes_within(buffer, extent(np.asarray(arguments[place]))))
        return view.words(indexes_within(buffer, self._footprint.of(arguments, run.start, run.stop)[place]))

    def _depth_of(self, arguments: Arguments, view: View) -> int:
        whole = len(self._words(view, arguments))
        if not isinstance(view.buffer, ir.Array):
            return power_of_two(whole)
        return view.depth_for(whole, len(self._words(view, arguments, range(1))))

    def _contents(
        self, host: Host, rom: Rom, arguments: Arguments, start: int, stop: int
    ) -> NDArray[np.uint64]:
        view = rom.view
        assert not isinstance(view.buffer, ir.Table)
        if len(words := self._words(view, arguments)) > rom.depth:
            words = self._words(view, arguments, range(start, stop))
        numbers = np.arange(words.start, words.stop)
        addresses = numbers % rom.depth
        contents = np.zeros(addresses.max(initial=0) + 1, np.uint64)
        contents[addresses] = host.elements(view.buffer, numbers * view.stride + view.offset)
        return contents

    def _refuse_too_much_ram(self) -> None:
        costs = self.costs()
        if (bits := sum(cost.ram_bits for cost in costs.values())) > chip.RAM_BITS:
            why = (
                f"They need {bits // 8192:,} KiB of block RAM, and the chip has {chip.RAM_BITS // 8192} KiB."
            )
            location = max(costs, key=lambda location: costs[location].ram_bits)
            raise refusal("arrays this large", f"{why} Use smaller arrays, or narrower types.", location)
