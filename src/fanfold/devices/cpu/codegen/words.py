"""LLVM values with operators, so that one formula serves a scalar and a vector.

A scalar beside a vector is broadcast, and a Python number takes the other operand's type. A vector of bools
is a mask. Without mask registers, LLVM packs and unpacks vectors of i1 at every block's edge, so there a
mask's lanes are integers of all ones or all zeros, as wide as the values that were compared.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from fanfold.compiler.types import Type
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.devices.cpu.codegen.function import Function

Operand: TypeAlias = "Word | int | float"

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "i128": 128, "float": 32, "double": 64, "ptr": 64}
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def element_of(type: Type) -> str:
    """A scalar's LLVM type in a register."""
    return "i1" if type is Type.BOOL else stored_element(type)


def stored_element(type: Type) -> str:
    return {Type.F32: "float", Type.F64: "double"}.get(type) or f"i{type.bits}"


def type_text(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def literal(element: str, number: int | float) -> str:
    if element in ("float", "double"):
        return "0x" + struct.pack(">d", number).hex()
    return ("true" if number else "false") if element == "i1" else str(number)


@dataclass(eq=False, slots=True)
class Word:
    code: Function
    element: str
    lanes: int  # 0 for a scalar
    text: str
    number: int | float | None = None  # of every lane, if that is constant; an integer is signed
    invariant: bool = False  # the same throughout a call, and available in the function's prologue

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def type(self) -> str:
        return type_text(self.element, self.lanes)

    @property
    def bits(self) -> int:
        return BITS[self.element]

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def register_lanes(self) -> int:
        return self.code.target.register_bits // self.bits

    def like(self, number: int | float) -> Word:
        return self.code.constant(self.element, number, self.lanes)

    def match(self, other: Operand) -> tuple[Word, Word]:
        """This and the other, in one type. Only masks may differ in their element."""
        if not isinstance(other, Word):
            return self, self.like(other)
        element = other.element if other.lanes and not self.lanes else self.element
        lanes = self.lanes or other.lanes
        return self.as_mask(element).broadcast(lanes), other.as_mask(element).broadcast(lanes)

    def binary(self, opcode: str, other: Operand) -> Word:
        a, b = self.match(other)
        if a.is_float:
            opcode = "f" + opcode
        elif (folded := _fold(opcode, a, b)) is not None:
            return folded
        return self.code.pure(a.element, a.lanes, f"{opcode} {a}, {b.text}", a, b)

    def __add__(self, other: Operand) -> Word:
        return self.binary("add", other)

    def __sub__(self, other: Operand) -> Word:
        return self.binary("sub", other)

    def __mul__(self, other: Operand) -> Word:
        return self.binary("mul", other)

    def __and__(self, other: Operand) -> Word:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Word:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Word:
        return self.binary("xor", other)

    def __lshift__(self, other: Operand) -> Word:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Word:
        """Shifts zeros in; `ashr` copies the sign."""
        return self.binary("lshr", other)

    def ashr(self, other: Operand) -> Word:
        return self.binary("ashr", other)

    def __invert__(self) -> Word:
        return self ^ -1

    def __neg__(self) -> Word:
        if self.is_float:
            return self.code.pure(self.element, self.lanes, f"fneg {self}", self)
        return self.like(0) - self

    def compare(self, predicate: str, other: Operand) -> Word:
        a, b = self.match(other)
        flags = self.code.pure(
            "i1", a.lanes, f"{'fcmp' if a.is_float else 'icmp'} {predicate} {a}, {b.text}", a, b
        )
        return flags.as_mask(self.code.mask_element(a.bits, a.lanes))

    def eq(self, other: Operand) -> Word:
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Operand) -> Word:
        return self.compare("une" if self.is_float else "ne", other)

    def lt(self, other: Operand, signed: bool = True) -> Word:
        return self.compare("olt" if self.is_float else "slt" if signed else "ult", other)

    def le(self, other: Operand, signed: bool = True) -> Word:
        return self.compare("ole" if self.is_float else "sle" if signed else "ule", other)

    def gt(self, other: Operand, signed: bool = True) -> Word:
        return self.compare("ogt" if self.is_float else "sgt" if signed else "ugt", other)

    def select(self, chosen: Word, otherwise: Operand) -> Word:
        a, b = chosen.match(otherwise)
        if self.number is not None:
            return a if self.number else b
        a, b = a.broadcast(self.lanes), b.broadcast(self.lanes)
        flags = self.as_mask(self.code.mask_element(a.bits, self.lanes)).as_mask("i1")
        return self.code.pure(a.element, a.lanes, f"select {flags}, {a}, {b}", flags, a, b)

    def intrinsic(self, name: str, *others: Operand, flag: bool = False) -> Word:
        """`flag` adds the argument that asks for a defined result at the edge of the domain."""
        words = [self, *(other if isinstance(other, Word) else self.like(other) for other in others)]
        lanes = max(word.lanes for word in words)
        words = [word.broadcast(lanes) for word in words]
        suffix = f"{'f' if self.is_float else 'i'}{self.bits}"
        listed = [*words, self.code.constant("i1", 0)] if flag else words
        call = self.code.module.call(
            words[0].type, f"llvm.{name}.{f'v{lanes}' * bool(lanes)}{suffix}", listed
        )
        return self.code.pure(self.element, lanes, call, *words)

    def with_overflow(self, opcode: str, other: Operand) -> tuple[Word, Word]:
        """The wrapped result of a signed scalar operation, and whether it overflowed."""
        a, b = self.match(other)
        name, type = f"llvm.s{opcode}.with.overflow.{a.element}", f"{{{a.element}, i1}}"
        pair = self.code.pure(type, 0, self.code.module.call(type, name, [a, b]), a, b)
        result = self.code.pure(a.element, 0, f"extractvalue {pair}, 0", pair)
        return result, self.code.pure("i1", 0, f"extractvalue {pair}, 1", pair)

    def cast(self, opcode: str, element: str) -> Word:
        if element == self.element:
            return self
        return self.code.pure(
            element, self.lanes, f"{opcode} {self} to {type_text(element, self.lanes)}", self
        )

    def bitcast(self, element: str) -> Word:
        return self.cast("bitcast", element)

    def reinterpret(self, element: str) -> Word:
        """A vector's bits, in lanes of another size."""
        lanes = self.lanes * self.bits // BITS[element]
        return self.code.pure(element, lanes, f"bitcast {self} to {type_text(element, lanes)}", self)

    def resize(self, element: str, signed: bool = True) -> Word:
        if self.number is not None:
            number = int(self.number)
            return self.code.constant(element, number if signed else number % (1 << self.bits), self.lanes)
        return self.cast("trunc" if BITS[element] < self.bits else "sext" if signed else "zext", element)

    def as_mask(self, element: str) -> Word:
        if element == self.element:
            return self
        if element == "i1" and self.number is None:
            return self.code.pure("i1", self.lanes, f"icmp slt {self}, {self.like(0).text}", self)
        return self.resize(element)

    def broadcast(self, lanes: int) -> Word:
        if self.lanes or not lanes:
            return self
        if self.number is not None:
            return self.code.constant(self.element, self.number, lanes)
        first = self.code.pure(
            self.element, 1, f"insertelement <1 x {self.element}> poison, {self}, i32 0", self
        )
        if not self.invariant or lanes <= self.register_lanes:
            return first.shuffle([0] * lanes)
        # One register is kept for the whole call, and stands for each of the gang's.
        register = first.shuffle([0] * self.register_lanes)
        return register.shuffle([lane % register.lanes for lane in range(lanes)], hoist=False)

    def shuffle(self, lanes: Sequence[int], other: Word | None = None, hoist: bool = True) -> Word:
        """Lanes chosen from this and the other, laid end to end."""
        order = ", ".join([f"i32 {lane}" for lane in lanes])
        text = f"shufflevector {self}, {other or self.type + ' poison'}, <{len(lanes)} x i32> <{order}>"
        if hoist:
            return self.code.pure(self.element, len(lanes), text, self, other or self)
        return self.code.value(self.element, len(lanes), text)

    def concatenate(self, other: Word) -> Word:
        return self.shuffle(range(2 * self.lanes), other)

    def lane(self, index: Word | int) -> Word:
        if not self.lanes:
            return self
        where = index if isinstance(index, Word) else self.code.constant("i32", index)
        return self.code.value(self.element, 0, f"extractelement {self}, {where}")

    def with_lane(self, index: int, scalar: Word) -> Word:
        return self.code.value(self.element, self.lanes, f"insertelement {self}, {scalar}, i32 {index}")

    def fold(self, combine: Callable[[Word, Word], Word], lanes: int | None = None) -> Word:
        """Combines halves until `lanes` remain: by default, one register's."""
        word = self
        while word.lanes > (lanes or self.register_lanes):
            half = word.lanes // 2
            word = combine(word.shuffle(range(half)), word.shuffle(range(half, word.lanes)))
        return word

    def furthest(self, extreme: str, lanes: int | None = None) -> Word:
        """Folds by `smin`, `smax`, `umin` or `umax`."""
        return self.fold(lambda a, b: a.intrinsic(extreme, b), lanes)

    def reduce(self, combine: Callable[[Word, Word], Word]) -> Word:
        return self.fold(combine, 1).lane(0)

    def lane_bits(self) -> Word:
        """An i64 with a bit for each lane of a mask."""
        flags = self.as_mask("i1")
        if self.lanes:
            packed = f"i{self.lanes}"
            flags = self.code.pure(packed, 0, f"bitcast {flags} to {packed}", flags)
        return flags.cast("zext", "i64")

    def any(self) -> Word:
        if self.number is not None:
            return self.code.constant("i1", bool(self.number))
        return self.fold(operator.or_).lane_bits().ne(0) if self.lanes else self

    def at(self, offset: Word | int, element: str = "i8") -> Word:
        """The address of an element after this pointer."""
        if isinstance(offset, int):
            offset = self.code.constant("i64", offset)
        if offset.number == 0:
            return self
        # An address is cheaper to fold into each use than to keep in a register.
        return self.code.value("ptr", 0, f"getelementptr {element}, {self}, {offset}")

    def slot(self, index: Word | int) -> Word:
        return self.at(index, "i64")

    def load(self, element: str, lanes: int = 0, *, volatile: bool = False, aligned: bool = True) -> Word:
        """If `aligned`, the address is a multiple of the element's size."""
        alignment = BITS[element] // 8 if aligned else 1
        text = f"load {'volatile ' * volatile}{type_text(element, lanes)}, {self}, align {alignment}"
        return self.code.value(element, lanes, text)

    def store(self, word: Word) -> None:
        self.code.do(f"store {word}, {self}, align {word.bits // 8}")

    def prefetch(self) -> None:
        """Never faults."""
        for_reading, into_every_cache, as_data = (self.code.constant("i32", code) for code in (0, 3, 1))
        self.code.do(
            self.code.module.call("void", "llvm.prefetch.p0", [self, for_reading, into_every_cache, as_data])
        )

    def update(self, change: Callable[[Word], Word], element: str = "i64", lanes: int = 0) -> Word:
        changed = change(self.load(element, lanes))
        self.store(changed)
        return changed


def joined(parts: Sequence[Word]) -> Word:
    """A power of two of vectors, end to end."""
    while len(parts) > 1:
        parts = [low.concatenate(high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def transposed(pairs: Sequence[Word]) -> list[Word]:
    """The first of each pair, and the second."""
    whole = joined(pairs)
    return [whole.shuffle(range(side, whole.lanes, 2)) for side in range(2)]


def _fold(opcode: str, a: Word, b: Word) -> Word | None:
    if a.number is not None and b.number is not None and opcode in _FOLDS:
        return a.like(_FOLDS[opcode](int(a.number), int(b.number)))
    if a.number is not None and opcode in _FOLDS and opcode != "sub":
        a, b = b, a
    match opcode, b.number:
        case ("add" | "sub" | "or" | "xor" | "shl" | "lshr" | "ashr", 0) | ("mul", 1) | ("and", -1):
            return a
        case ("mul" | "and", 0) | ("or", -1):
            return b
    return None
