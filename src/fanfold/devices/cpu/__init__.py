"""The CPU device: one record per SIMD lane, compiled by LLVM."""

from fanfold.devices.cpu.device import Cpu
from fanfold.devices.cpu.targets import describe_host, runnable_targets

__all__ = ["Cpu", "describe_host", "runnable_targets"]
