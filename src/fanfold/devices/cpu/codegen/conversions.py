"""Conversions between types, with vector code for those that only AVX-512 and NEON have instructions for."""

from __future__ import annotations

from fanfold.compiler.types import Type
from fanfold.devices.cpu.codegen.words import Word, element_of

# Adding this to an integer of up to 51 bits and a sign leaves it in the double's low bits.
_SHIFTER = 1.5 * 2.0**52
_SHIFTER_BITS = 0x4338_0000_0000_0000


def convert(word: Word, source: Type, target: Type) -> Word:
    element = element_of(target)
    if source is Type.BOOL:
        return word.select(word.code.constant(element, 1), 0)
    if source.is_float and target.is_float:
        return word.cast("fpext" if target.bits > source.bits else "fptrunc", element)
    if source.is_float:
        return _float_to_integer(word, target)
    if target.is_float:
        return _integer_to_float(word, source, target)
    return word.resize(element, source.is_signed)


def small_to_double(integers: Word) -> Word:
    """For i64s of magnitude below 2**51."""
    if integers.code.target.converts_64_bits:
        return integers.cast("sitofp", "double")
    return (integers + _SHIFTER_BITS).bitcast("double") - _SHIFTER


def double_to_small(doubles: Word) -> Word:
    """For whole numbers of magnitude below 2**51."""
    return (doubles + _SHIFTER).bitcast("i64") - _SHIFTER_BITS


def _integer_to_float(word: Word, source: Type, target: Type) -> Word:
    if source.bits < 32:
        return word.resize("i32", source.is_signed).cast("sitofp", element_of(target))
    if source.bits == 32 or not word.lanes or word.code.target.converts_64_bits:
        return word.cast("sitofp" if source.is_signed else "uitofp", element_of(target))
    if target is Type.F32:
        # Round to odd first, so that the double is exact and the one rounding is to f32.
        small = ((word + (1 << 53)) >> 54 if source.is_signed else word >> 53).eq(0)
        word = small.select(word, (word | ((word & 0x7FF) + 0x7FF)) & ~0x7FF)
    # Each half goes in the low bits of a double. Removing their exponents' worth is exact; the sum rounds.
    bias = 1 << 31 if source.is_signed else 0
    low = ((word & 0xFFFF_FFFF) | 0x4330_0000_0000_0000).bitcast("double")
    high = ((word >> 32) ^ (0x4530_0000_0000_0000 | bias)).bitcast("double")
    return ((high - (2.0**84 + bias * 2.0**32 + 2.0**52)) + low).cast("fptrunc", element_of(target))


def _float_to_integer(word: Word, target: Type) -> Word:
    machine = word.code.target
    if target.bits < 32:
        return word.cast("fptosi", "i32").resize(element_of(target))
    if target.bits == 32 or not word.lanes or machine.converts_64_bits or not machine.rounds:
        return word.cast("fptosi" if target.is_signed else "fptoui", element_of(target))
    whole = word.intrinsic("trunc").cast("fpext", "double")
    high = (whole * 2.0**-32).intrinsic("floor")
    low = high.intrinsic("fma", -(2.0**32), whole)
    return ((high + _SHIFTER).bitcast("i64") << 32) | ((low + _SHIFTER).bitcast("i64") & 0xFFFF_FFFF)
