"""A plan made ready for a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.printer import format_kernel
from fanfold.devices.gpu import combining
from fanfold.devices.gpu.codegen.skeleton import write_source
from fanfold.devices.gpu.drivers.protocol import Function
from fanfold.devices.gpu.feeding import GpuAccumulator
from fanfold.devices.gpu.kernels import blueprint_for, function_for, position_limit
from fanfold.devices.gpu.runtime.arguments import Courier
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.windows import Window
from fanfold.devices.gpu.sizing import LaunchSizes
from fanfold.devices.protocol import CancelFlag, Plan
from fanfold.errors import DeviceError
from fanfold.partials.formats import Columns
from fanfold.partials.keyed import Gatherer


class GpuProgram:
    def __init__(self, plan: Plan, context: Context, threads: int | None = None) -> None:
        self.plan, self.context, self._threads = plan, context, threads
        self.position_limit = position_limit(plan)
        self.blueprint = blueprint_for(plan, context.capabilities, threads)
        if obstacle := self.blueprint.needs.obstacle(context.capabilities):
            raise DeviceError(
                f'{context.name} cannot run this job: {obstacle}. Use another device, or on="cpu".'
            )
        # An OpenCL compiler may find that it has too few registers for so many threads.
        while (function := self.function(plan.arguments)).max_threads < self.blueprint.shape.threads:
            self.blueprint = blueprint_for(plan, context.capabilities, self.blueprint.shape.threads // 2)
        resident = context.resident_groups(function, self.blueprint.shape.threads)
        self.sizes = LaunchSizes(self.blueprint, context, resident)
        self.grain = 1 << min(self.sizes.wave, plan.positions or self.sizes.wave).bit_length() - 1
        # A piece of a file is sent in one go, so a second worker is what overlaps that with a kernel.
        self.workers = 2 if context.capabilities.is_gpu and (plan.in_pieces or plan.positions is None) else 1
        self.courier = Courier(context, plan)

    def rebind(self, plan: Plan) -> None:
        """For a plan that has the same blueprint. What has been learnt of the kernel's speed is kept."""
        self.plan, self.courier = plan, Courier(self.context, plan)

    def function(self, arguments: Sequence[Any]) -> Function:
        """The code for these arguments, on the host or on the device."""
        return function_for(self.blueprint, self._misaligned(arguments), self.context)

    def _misaligned(self, arguments: Sequence[Any]) -> frozenset[ir.Array]:
        return frozenset(
            array
            for array, argument in zip(self.plan.kernel.arguments, arguments, strict=True)
            if isinstance(array, ir.Array) and _start_of(argument) % array.type.dtype.itemsize
        )

    def open(self, cancel: CancelFlag) -> GpuAccumulator:
        return GpuAccumulator(self, cancel)

    def combine(self, fold: ir.Fold, left: Columns, right: Columns) -> Columns:
        return combining.combine(
            self.plan, fold, left, right, lambda plan: GpuProgram(plan, self.context, self._threads)
        )

    def combine_at(self, place: int, left: Columns, right: Columns) -> Columns:
        fold = self.plan.kernel.accumulators[place]
        assert isinstance(fold, ir.Fold)
        return self.combine(fold, left, right)

    def gatherer(self, place: int) -> Gatherer:
        kernel = self.plan.kernel
        return Gatherer(kernel.accumulators, kernel.owners, place, self.combine, self.workers)

    def explain(self) -> str:
        shape = self.blueprint.shape
        each = (
            "a record to a group"
            if shape.team
            else f"{shape.records} record{'s' * (shape.records > 1)} to a thread"
        )
        heading = (
            f"{self.blueprint.hardware.dialect.name} code for {self.context.capabilities.model}, "
            f"in up to {self.sizes.groups} groups of {shape.threads} threads, {each}:"
        )
        source = write_source(self.blueprint, self._misaligned(self.plan.arguments)).text
        return "\n".join([format_kernel(self.blueprint.uniforms.whole), heading, source])


def _start_of(argument: Any) -> int:
    """A number with the same low bits as the address of an array's first element."""
    if isinstance(argument, Window):
        return argument.origin
    return argument.ctypes.data if isinstance(argument, np.ndarray) else 0
