"""The CPU as a `protocol.Device`."""

from __future__ import annotations

import operator

from fanfold.devices.cpu.cores import usable_cores
from fanfold.devices.cpu.targets import target_named
from fanfold.devices.protocol import Plan, Program
from fanfold.errors import ArgumentError, InputError
from fanfold.structs import dataclass

MAX_THREADS = 4096


@dataclass(frozen=True)
class Cpu:
    """By default, every core that this process may use and the best instructions that they have."""

    threads: int | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        if self.threads is None:
            return
        if isinstance(self.threads, bool) or not hasattr(self.threads, "__index__"):
            raise ArgumentError(f"threads must be an integer or None, not {self.threads!r}")
        if not 1 <= self.threads <= MAX_THREADS:
            raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {self.threads}")

    @property
    def name(self) -> str:
        return "cpu" if self.target is None else f"cpu ({self.target})"

    def load(self, plan: Plan) -> Program:
        # The code generator and LLVM load on first use.
        from fanfold.devices.cpu.program import CpuProgram

        threads = usable_cores() if self.threads is None else operator.index(self.threads)
        return CpuProgram(plan, target_named(self.target), threads)
