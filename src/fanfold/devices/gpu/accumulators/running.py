"""One thread's exact sum, in registers.

It is an integer of 64 or 128 bits. For floats it counts units of a power of two, and takes the values of a
window of 32 or 64 binades. For any other value, or when it nears overflow, the integer is
deposited in wide digits and the window moves to suit the value.
"""

from __future__ import annotations

from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.floats import FORMATS, FloatFormat
from fanfold.devices.gpu.codegen.code import Code

DEPOSIT_DIGITS = 5  # that 128 shifted bits may touch

_RUNNING = """
typedef struct { u64 low; i64 high; i32 base; f32 scale; } Running;

DEVICE void add_wide(Running *sum, u64 low, i64 high) {
    sum->low += low;
    sum->high += high + (sum->low < low);
}

DEVICE void add_shifted(Running *sum, i64 number, u32 shift) {
    add_wide(sum, (u64)number << shift, number >> 1 >> (63 - shift));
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

# The scale is the power of two that makes each value of the window an integer of 24 to 55 bits.
_SINGLES = """
DEVICE bool fits_f32(Running sum, f32 value) {
    const f32 size = fabs(value * sum.scale);
    return ((size >= 0x1p23f) & (size < 0x1p55f) & !is_crowded(sum.low)) | !(bits_of_f32(value) << 1);
}

DEVICE void add_f32(Running *sum, f32 value) { sum->low += (u64)(i64)(value * sum->scale); }
"""

_DOUBLES = """
DEVICE bool fits_f64(Running sum, f64 value) {
    const u64 bits = bits_of_f64(value);
    return (((u32)(field_of_f64(bits) - sum.base) < 64) & !is_crowded(sum.high)) | !(bits << 1);
}

DEVICE void add_f64(Running *sum, f64 value) {
    const i32 field = field_of_f64(bits_of_f64(value));
    add_shifted(sum, mantissa_of_f64(bits_of_f64(value), field != 0), (field - sum->base) & 63);
}
"""


class RunningSum:
    """Places count bits from the start of `low_digit`."""

    def __init__(self, code: Code, type: Type, hint: str, low_digit: int) -> None:
        self._code, self._type, self._format, self._low_digit = code, type, FORMATS.get(type), low_digit
        code.define(_RUNNING)
        self.name = code.variable("Running", hint, "{0, 0, 0, 0}")
        if self._format:
            _define_window(code, self._format)
            code.line(f"move_window_{type}(&{self.name}, {self._format.special_field // 2});")

    def contents(self, name: str | None = None) -> str:
        """The arguments "low, high, place" of `digit_of`, for this sum or another of its kind."""
        name, type = name or self.name, self._type
        is_wide = type is Type.F64 or (type.is_integer and type.bits >= 32)
        high = f"{name}.high" if is_wide else f"(i64){name}.low >> 63"
        place = f"{name}.base + {self._format.place_of_field_zero(self._low_digit)}" if self._format else "0"
        return f"{name}.low, {high}, {place}"

    def add(self, value: str, restart: str) -> None:
        """A float that does not fit goes to `restart`, a call that lacks its last two arguments.

        Those are the sum, which it deposits, and the value's bits, from which it starts a new sum.
        """
        code, name, type = self._code, self.name, self._type
        if self._format:
            with code.block(f"if (RARELY(!fits_{type}({name}, {value})))"):
                code.line(f"{name} = {restart}, {name}, bits_of_{type}({value}));")
            code.line(f"else add_{type}(&{name}, {value});")
        elif type.bits >= 32:
            code.line(f"add_wide(&{name}, (u64){value}, {f'(i64){value} >> 63' if type.is_signed else 0});")
        else:
            code.line(f"{name}.low += (u64){value};")


def _define_window(code: Code, format: FloatFormat) -> None:
    format.define(code)
    type, bits, special = format.type, format.type.bits, format.special_field
    # The lowest windows' scales would overflow, so they hold only the value that they start with.
    scale = "sum->base < 23 ? 0 : f32_of_bits((277 - sum->base) << 23)" if type is Type.F32 else "0"
    code.define(_SINGLES if type is Type.F32 else _DOUBLES)
    code.define(f"""
// Data has longer tails toward zero than away from it. No window reaches infinity.
DEVICE void move_window_{type}(Running *sum, i32 field) {{
    sum->base = min(max(field - {bits * 3 // 4}, 1), {special - bits});
    sum->scale = {scale};
}}

// Makes it a sum of this value alone or, if that is not finite, of nothing.
DEVICE void start_from_{type}(Running *sum, u{bits} bits) {{
    const i32 field = field_of_{type}(bits), exponent = max(field, 1);
    sum->low = sum->high = 0;
    move_window_{type}(sum, exponent);
    if (field != {special:#x}) add_shifted(sum, mantissa_of_{type}(bits, field != 0), exponent - sum->base);
}}
""")
