"""Amaranth to Verilog, a word at a time.

Amaranth's own back end goes through a netlist of single bits and then through Yosys. That takes seconds for
a small job, and what comes out is slow to simulate and hard to read.
"""

from fanfold.devices.fpga.verilog.assignments import add_unchecked
from fanfold.devices.fpga.verilog.module import verilog_module
from fanfold.devices.fpga.verilog.names import identifier

__all__ = ["add_unchecked", "identifier", "verilog_module"]
