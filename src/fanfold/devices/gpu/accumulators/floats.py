"""Floats taken apart into integers, in which sums are exact. So a sum of f32 has no need of f64."""

from __future__ import annotations

from dataclasses import dataclass

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.codegen.code import Code


@dataclass(frozen=True)
class FloatFormat:
    type: Type
    fraction_bits: int
    low_digit: int  # of any sum
    digits: int  # enough for any sum, with its carries

    @property
    def special_field(self) -> int:
        return (1 << self.type.bits - 1 - self.fraction_bits) - 1

    def place_of_field_zero(self, low_digit: int) -> int:
        """Add an exponent field, to get the bit of the digits that is such a float's last."""
        return -(self.special_field // 2 + self.fraction_bits + low_digit * ir.DIGIT_BITS)

    def define(self, code: Code) -> None:
        type, bits, fraction = self.type, self.type.bits, self.fraction_bits
        code.define(f"""
DEVICE i32 field_of_{type}(u{bits} bits) {{ return (i32)(bits >> {fraction}) & {self.special_field:#x}; }}

DEVICE i{bits} mantissa_of_{type}(u{bits} bits, bool is_normal) {{
    const u{bits} one = (u{bits})1 << {fraction};
    const i{bits} size = (i{bits})((bits & (one - 1)) | (is_normal ? one : 0));
    return (i{bits})bits < 0 ? -size : size;
}}

DEVICE u32 flag_of_{type}(u{bits} bits) {{
    if (field_of_{type}(bits) != {self.special_field:#x}) return 0;
    if (bits << {bits - fraction}) return {ir.SAW_NAN};
    return (i{bits})bits < 0 ? {ir.SAW_NEGATIVE_INFINITY} : {ir.SAW_POSITIVE_INFINITY};
}}
""")


FORMATS = {
    Type.F32: FloatFormat(Type.F32, 23, -5, 13),
    Type.F64: FloatFormat(Type.F64, 52, ir.FLOAT_LOW_DIGIT, ir.FLOAT_DIGITS),
}

RAISE_FLAG = """
DEVICE void raise_flag(GLOBAL u64 *flags, u32 flag) {
    if (flag && !(peek(flags) & flag)) global_or_u64(flags, flag);
}
"""
