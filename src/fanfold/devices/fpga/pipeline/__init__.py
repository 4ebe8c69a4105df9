"""The compiler from a kernel to one core: a pipeline that takes a record, or a step of a loop, every cycle.

    staging -> lowering -> liveness -> schedule -> rendering

`staging` leaves to the host all that it can do once. `lowering` makes a netlist, with the control flow of
`ring`. Only `rendering` and `core` make Amaranth, and only when hardware is asked for.
"""

from fanfold.devices.fpga.pipeline.blueprint import Blueprint, Memory, Register, compile_core
from fanfold.devices.fpga.pipeline.costs import Cost

__all__ = ["Blueprint", "Cost", "Memory", "Register", "compile_core"]
