"""Pipelined arithmetic, cut down to what the ranges of its operands need."""

from fanfold.devices.fpga.operators.bounds import enforce_bounds
from fanfold.devices.fpga.operators.circuit import Area
from fanfold.devices.fpga.operators.known import Known
from fanfold.devices.fpga.operators.table import Operator, operator_for

__all__ = ["Area", "Known", "Operator", "enforce_bounds", "operator_for"]
