"""The IR's operations as C expressions, none of which can have undefined behaviour.

Signed integers are added and multiplied as unsigned ones, shifts are masked, and a divisor is never zero.
"""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type, integer_type
from fanfold.devices.gpu.codegen.code import Code, literal

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*"}
_INFIX = {"div": "/", "and": "&", "or": "|", "xor": "^", "eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_FLOAT_FUNCTIONS = {
    "abs": "fabs",
    **{name: name for name in ("fma", "sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}

_SIGNED_DIVISION = {
    "floordiv": """
DEVICE {0} floordiv_{0}({0} a, {0} b) {{
    if (b == 0 || b == -1) return ({0})(0 - ({1})a);
    const {0} quotient = a / b, rest = a - quotient * b;
    return quotient - (rest != 0 && (rest < 0) != (b < 0));
}}""",
    "mod": """
DEVICE {0} mod_{0}({0} a, {0} b) {{
    if (b == 0 || b == -1) return 0;
    const {0} rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}}""",
}


def expression(code: Code, op: ir.Op, operands: Sequence[str]) -> str:
    """To be assigned to a variable of the result's type, which drops what a narrow integer cannot hold."""
    opcode, type = op.opcode, op.operands[-1].type
    a, b = operands[0], operands[-1]
    if opcode in _INFIX:
        return f"{a} {_INFIX[opcode]} {b}"
    match opcode:
        case "select":
            return f"{a} ? {operands[1]} : {b}"
        case "convert":
            return _converted(a, type, op.result.type)
        case "bitcast":
            return from_bits(a, op.result.type) if op.result.type.is_float else to_bits(a, type)
        case "not":
            return f"!{a}" if type is Type.BOOL else f"~{a}"
    if not type.is_float:
        return _on_integers(code, op, a, b)
    if opcode in _ARITHMETIC:
        return f"{a} {_ARITHMETIC[opcode]} {b}"
    return f"-{a}" if opcode == "neg" else f"{_FLOAT_FUNCTIONS[opcode]}({', '.join(operands)})"


def to_bits(value: str, type: Type) -> str:
    return f"bits_of_{type}({value})" if type.is_float else value


def from_bits(bits: str, type: Type) -> str:
    if type is Type.BOOL:
        return f"{bits} != 0"
    return f"{type}_of_bits({bits})" if type.is_float else f"({type}){bits}"


def _converted(value: str, source: Type, target: Type) -> str:
    if not (source.is_float and target.is_integer):
        return f"({target}){value}"
    limit = literal(float(target.high + 1), source)
    fits = f"fabs({value}) < {limit}" if target.is_signed else f"{value} > -1 && {value} < {limit}"
    return f"{fits} ? ({target}){value} : {literal(target.low, target)}"


def _on_integers(code: Code, op: ir.Op, a: str, b: str) -> str:
    opcode, type, last = op.opcode, op.operands[0].type, op.operands[-1]
    word = integer_type(max(type.bits, 32), signed=False)  # which C does not promote to a signed type
    unsigned = a if type is word else f"({word}){a}"
    pattern = unsigned if type.bits >= 32 else f"(u32)(u{type.bits}){a}"
    match opcode:
        case "add" | "sub" | "mul":
            return f"{unsigned} {_ARITHMETIC[opcode]} {b}"
        case "neg":
            return f"0 - {unsigned}"
        case "abs":
            return f"{a} < 0 ? 0 - {unsigned} : {unsigned}"
        case "min" | "max":
            return f"{a} {'<' if opcode == 'min' else '>'} {b} ? {a} : {b}"
        case "wrap_index":
            return f"{a} < 0 ? {a} + {b} : {a}" if _is_natural(last) else f"{unsigned} + ({a} < 0 ? {b} : 0)"
        case "shl" | "shr":
            mask = word.bits - 1
            amount = int(last.number) & mask if isinstance(last, ir.Constant) else f"({b} & {mask})"
            return f"{unsigned} << {amount}" if opcode == "shl" else f"{a} >> {amount}"
        case "floordiv" | "mod" if type.is_signed:
            signed = integer_type(word.bits, signed=True)
            code.define(_SIGNED_DIVISION[opcode].format(signed, word))
            return f"{opcode}_{signed}({a}, {b})"
        case "floordiv" | "mod":
            divisor = b if _is_natural(last) else f"({b} ? {b} : 1)"
            return f"{a} {'/' if opcode == 'floordiv' else '%'} {divisor}"
        case "leading_zeros":
            return f"clz_{word}({pattern})" + f" - {word.bits - type.bits}" * (type.bits < 32)
        case "trailing_zeros":
            return f"popcount_{word}((u{type.bits})(~{unsigned} & ({unsigned} - 1)))"
        case "count_ones":
            return f"popcount_{word}({pattern})"
    return _overflows(opcode.removesuffix("_overflows"), type, a, b)


def _is_natural(value: ir.Value) -> bool:
    return isinstance(value, ir.Constant) and value.number > 0


def _overflows(opcode: str, type: Type, a: str, b: str) -> str:
    sign = _ARITHMETIC[opcode]
    if type.bits < 32 or (type.bits == 32 and opcode == "mul"):
        exact = f"((i{2 * max(type.bits, 16)}){a} {sign} {b})"
        return f"{exact} != ({type}){exact}"
    wrapped = f"({type})((u{type.bits}){a} {sign} {b})"
    if opcode == "mul":
        return f"mul_high_i64({a}, {b}) != {wrapped} >> 63"
    return f"(({a} ^ {wrapped}) & {'~' * (opcode == 'add')}({a} ^ {b})) < 0"
