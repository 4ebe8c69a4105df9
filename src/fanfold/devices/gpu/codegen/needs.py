"""What a kernel needs of a device if it is to give the CPU's bits."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.compiler import ir, survey
from fanfold.compiler.types import Type
from fanfold.devices.gpu.drivers.protocol import Capabilities

_MOVES = frozenset({"select", "bitcast"})


@dataclass(frozen=True)
class Needs:
    """For each feature, the first statement that needs it."""

    float64: ir.Statement | None
    float32_subnormals: ir.Statement | None
    float32_rounding: ir.Statement | None

    def obstacle(self, capabilities: Capabilities) -> str:
        """Why the device cannot run the kernel, if it cannot."""
        if not capabilities.atomics64:
            return "it has no 64-bit atomics, which every job needs"
        if self.float64 and not capabilities.float64:
            return (
                f"it has no float64, which this job uses{_where(self.float64)}. "
                "Python's floats are float64: np.float32 and ff.math keep to 32 bits"
            )
        if self.float32_subnormals and not capabilities.float32_subnormals:
            where = _where(self.float32_subnormals)
            return f"it flushes float32 subnormals to zero, which could change the arithmetic{where}"
        if self.float32_rounding and not capabilities.float32_rounding:
            where = _where(self.float32_rounding)
            return (
                f"it does not round float32 division and square root correctly, and this job has one{where}"
            )
        return ""


def needs_of(kernel: ir.Kernel) -> Needs:
    statements = [each for block in survey.bodies_of(kernel) for each in ir.walk(block)]
    arithmetic = [
        op for op in statements if isinstance(op, ir.Op) and op.opcode not in _MOVES and _has(op, Type.F32)
    ]
    return Needs(
        next((each for each in statements if _has(each, Type.F64)), None),
        next(iter(arithmetic), None),
        next((op for op in arithmetic if op.opcode in ("div", "sqrt")), None),
    )


def _has(statement: ir.Statement, type: Type) -> bool:
    return any(value.type is type for value in (*ir.operands_of(statement), *ir.results_of(statement)))


def _where(statement: ir.Statement) -> str:
    return f" at {statement.location.file}:{statement.location.line}" if statement.location else ""
