"""A GPU as a `protocol.Device`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from fanfold.devices.protocol import Plan, Program
from fanfold.errors import ArgumentError, InputError
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.devices.gpu.drivers.protocol import Kind
    from fanfold.devices.gpu.runtime.context import Context


@dataclass(frozen=True)
class Gpu:
    kind: Kind
    index: int = 0
    threads: int | None = None  # in a group; by default, what suits the kernel

    def __post_init__(self) -> None:
        if isinstance(self.index, bool) or not hasattr(self.index, "__index__"):
            raise ArgumentError(f"a GPU's index must be an integer, not {self.index!r}")
        if self.index < 0:
            raise InputError(f"a GPU's index must be 0 or more, not {self.index}")

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.index}"

    def check(self) -> None:
        """Raise if the device is not there."""
        self.open()

    def open(self) -> Context:
        # The driver and the code generator load on first use.
        from fanfold.devices.gpu.runtime.opening import open_context

        return open_context(self.kind, operator.index(self.index))

    def load(self, plan: Plan) -> Program:
        context = self.open()
        from fanfold.devices.gpu.program import GpuProgram

        return GpuProgram(plan, context, self.threads)
