"""One thread's exact sum, in registers.

It is an integer of 64 or 128 bits. For floats it counts units of a power of two, and takes the values of a
window of 32 or 64 binades: a shift and an add. For any other value, or when it nears overflow, the integer is
deposited in wide digits and the window moves to suit the value.
"""

from __future__ import annotations

from collections.abc import Callable

from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.floats import FORMATS, FloatFormat
from fanfold.devices.gpu.codegen.code import Code

DEPOSIT_DIGITS = 5  # that 128 shifted bits may touch

_RUNNING = """
typedef struct { u64 low; i64 high; i32 base; } Running;

DEVICE void add_wide(Running *sum, u64 low, i64 high) {
    sum->low += low;
    sum->high += high + (sum->low < low);
}

DEVICE bool is_crowded(u64 top) { return (i32)((u32)(top >> 32) + 0x40000000u) < 0; }

DEVICE u64 quarter_of(u64 low, u64 high, i32 number) {
    return (u32)number < 4 ? (u32)((number < 2 ? low : high) >> 32 * (number & 1)) : 0;
}

// A digit of (high, low) << place, with the sign of the whole, so that a small number has few.
DEVICE i64 digit_of(u64 low, i64 high, i32 place, i32 row) {
    const u64 lower = high < 0 ? -low : low, upper = high < 0 ? ~(u64)high + !low : (u64)high;
    const i32 number = row - place / 32;
    const u64 pair = quarter_of(lower, upper, number) << 32 | quarter_of(lower, upper, number - 1);
    const i64 size = (i64)(pair << place % 32 >> 32);
    return high < 0 ? -size : size;
}
"""


class RunningSum:
    """`deposit` takes the arguments "low, high, place" as C, where place counts bits from `low_digit`."""

    def __init__(self, code: Code, type: Type, hint: str, low_digit: int) -> None:
        self._code, self._type, self._format = code, type, FORMATS.get(type)
        code.define(_RUNNING)
        base = 0
        if self._format:
            _define_window(code, self._format)
            base = self._format.special_field // 2 - _anchor(type)
        name = self._name = code.variable("Running", hint, f"{{0, 0, {base}}}")
        is_wide = type is Type.F64 or (type.is_integer and type.bits >= 32)
        high = f"{name}.high" if is_wide else f"(i64){name}.low >> 63"
        place = f"{name}.base + {self._format.place_of_field_zero(low_digit)}" if self._format else "0"
        self.arguments = f"{name}.low, {high}, {place}"

    def add(self, value: str, deposit: Callable[[str], str], raise_flag: Callable[[str], str]) -> None:
        """Each function makes a statement. The flag that `raise_flag` is given may be zero."""
        code, name, type = self._code, self._name, self._type
        if self._format:
            bits = f"bits_of_{type}({value})"
            with code.block(f"if (!add_in_window_{type}(&{name}, {bits}))"):
                code.line(deposit(self.arguments))
                code.line(raise_flag(f"move_window_{type}(&{name}, {bits})"))
        elif type.bits >= 32:
            code.line(f"add_wide(&{name}, (u64){value}, {f'(i64){value} >> 63' if type.is_signed else 0});")
        else:
            code.line(f"{name}.low += (u64){value};")


def _anchor(type: Type) -> int:
    """Where in its window a value is put. Data has longer tails toward zero than away from it."""
    return type.bits * 3 // 4


def _define_window(code: Code, format: FloatFormat) -> None:
    format.define(code)
    type, bits, special = format.type, format.type.bits, format.special_field
    top, add = "low", "sum->low += (u64)mantissa << shift"
    if type is Type.F64:
        top, add = "high", "add_wide(sum, (u64)mantissa << shift, mantissa >> 1 >> (63 - shift))"
    code.define(f"""
DEVICE void add_shifted_{type}(Running *sum, i64 mantissa, u32 shift) {{ {add}; }}

// No window reaches zero, subnormals, infinities or NaN.
DEVICE bool add_in_window_{type}(Running *sum, u{bits} bits) {{
    const u32 shift = field_of_{type}(bits) - sum->base;
    if (shift >= {bits} || is_crowded(sum->{top})) return bits << 1 == 0;
    add_shifted_{type}(sum, mantissa_of_{type}(bits, true), shift);
    return true;
}}

// Starts again from this value. Gives its flag, if it is not finite.
DEVICE u32 move_window_{type}(Running *sum, u{bits} bits) {{
    const i32 field = field_of_{type}(bits), exponent = field ? field : 1;
    sum->low = sum->high = 0;
    if (field == {special:#x}) return flag_of_{type}(bits);
    sum->base = min(max(exponent - {_anchor(type)}, 1), {special - bits});
    add_shifted_{type}(sum, mantissa_of_{type}(bits, field != 0), exponent - sum->base);
    return 0;
}}
""")
