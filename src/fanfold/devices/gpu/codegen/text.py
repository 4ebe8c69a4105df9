"""Reads text, which may start anywhere, with the aligned loads that a GPU demands.

Each load holds a byte that was asked for, so none leaves a buffer whose size is a multiple of 8.
"""

from __future__ import annotations

from fanfold.compiler import ir
from fanfold.devices.gpu.codegen.code import Code

_WORD_AT = """
DEVICE u{bits} u{bits}_at(i64 address) {{
    const u32 shift = (address & {last}) * 8;
    const u{bits} low = *(GLOBAL const u{bits} *)(address & ~(i64){last});
    const u{bits} high = *(GLOBAL const u{bits} *)((address + {last}) & ~(i64){last});
    return low >> shift | high << 1 << ({bits} - 1 - shift);
}}"""

_AT_LEAST = """
// The top bit of each byte says whether that byte of the word is at least the limit.
DEVICE u32 at_least(u32 word, u32 limit) {
    if (limit > 255) return 0;
    const u32 low_bits = (word | 0x80808080u) - (limit & 127) * 0x01010101u;
    return limit < 128 ? low_bits | word : low_bits & word;
}"""

_MATCHES = """
DEVICE u32 {name}(i64 address) {{
    GLOBAL const u32 *words = (GLOBAL const u32 *)(address & ~(i64)3);
    u64 bits = 0;
    #pragma unroll
    for (i32 i = 0; i <= {words}; i++) {{
        const u32 word = words[i < {words} || address & 3 ? i : 0];
        const u32 found = {found};
        bits |= (u64)((found & 0x80808080u) * 0x00204081u >> 28) << 4 * i;
    }}
    return bits >> (address & 3);
}}"""


def load_bytes(code: Code, type: str, address: str) -> str:
    """The little-endian unsigned integer at an address."""
    if type == "u8":
        return f"*(GLOBAL const u8 *)({address})"
    if type == "u16":
        return f"({load_bytes(code, 'u8', address)} | {load_bytes(code, 'u8', f'{address} + 1')} << 8)"
    bits = int(type[1:])
    code.define(_WORD_AT.format(bits=bits, last=bits // 8 - 1))
    return f"{type}_at({address})"


def load_matches(code: Code, matches: ir.Matches, address: str) -> str:
    name = "matches" + "".join(f"_{low:02x}to{high:02x}" for low, high in matches.ranges) + "_at"
    tests = [f"(at_least(word, {low}) & ~at_least(word, {high + 1}))" for low, high in matches.ranges]
    code.define(_AT_LEAST)
    code.define(
        _MATCHES.format(name=name, words=ir.MATCH_WIDTH // 4, found="\n            | ".join(tests) or 0)
    )
    return f"{name}({address})"
