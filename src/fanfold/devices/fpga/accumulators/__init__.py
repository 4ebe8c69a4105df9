"""Reducers in hardware. Each takes a row in every cycle, and the host merges what the cores' copies hold."""

from fanfold.devices.fpga.accumulators.designs import accumulator_for
from fanfold.devices.fpga.accumulators.spread import lower_spreads
from fanfold.devices.fpga.accumulators.unit import Design

__all__ = ["Design", "accumulator_for", "lower_spreads"]
