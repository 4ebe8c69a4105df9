"""Writes LLVM IR as text: a module, its functions, and structured control flow within them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fanfold.devices.cpu.codegen.words import BITS, Word, literal, type_text
from fanfold.devices.cpu.targets import Target
from fanfold.structs import dataclass

_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}'


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.globals: dict[str, str] = {}
        self.functions: dict[str, Function] = {}

    def function(self, name: str, result: str, parameters: dict[str, str], linkage: str = "") -> Function:
        self.functions[name] = Function(self, name, result, parameters, linkage)
        return self.functions[name]

    def call(self, result: str, name: str, arguments: Sequence[Word]) -> str:
        """The text of a call. A function that is not in the module is declared."""
        if name not in self.functions and name not in self.globals:
            self.globals[name] = f"declare {result} @{name}({', '.join(word.type for word in arguments)})"
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def __str__(self) -> str:
        bits = self.target.register_bits
        attributes = (
            f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}'
        )
        return "\n".join([*self.globals.values(), *map(str, self.functions.values()), attributes, _METADATA])


@dataclass(frozen=True)
class Variable:
    """Stack memory that LLVM turns into registers."""

    address: Word
    element: str
    lanes: int

    def get(self) -> Word:
        type = type_text(self.element, self.lanes)
        return self.address.code.value(self.element, self.lanes, f"load {type}, {self.address}")

    def set(self, word: Word) -> None:
        self.address.code.do(f"store {word.as_mask(self.element).broadcast(self.lanes)}, {self.address}")


@dataclass(frozen=True)
class Loop:
    code: Function
    head: str
    exit: str

    def leave_unless(self, condition: Word) -> None:
        onward = self.code.label("onward")
        self.code.branch(condition, onward, self.exit)
        self.code.begin(onward)


class Function:
    """Pure instructions on invariant operands go to the prologue, so that they run once a call."""

    def __init__(
        self, module: Module, name: str, result: str, parameters: dict[str, str], linkage: str
    ) -> None:
        self.module = module
        self.target = module.target
        self.parameters = [Word(self, type.split()[0], 0, f"%{key}") for key, type in parameters.items()]
        listed = ", ".join(f"{type} %{key}" for key, type in parameters.items())
        self.header = f"define {linkage} {result} @{name}({listed}) #0 {{"
        self.hint = ""  # names the instructions being written
        self._count = 0
        self._allocas: list[str] = []
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._hoisted: dict[str, Word] = {}

    def __str__(self) -> str:
        return "\n".join(["", self.header, "entry:", *self._allocas, *self._prologue, *self._lines, "}"])

    def name_after(self, name: str) -> None:
        self.hint = re.sub(r"\W|^\d", "_", name, flags=re.ASCII) if name else ""

    def label(self, stem: str) -> str:
        self._count += 1
        return f"{stem}.{self._count}"

    def do(self, text: str) -> None:
        self._lines.append("  " + text)

    def value(self, element: str, lanes: int, text: str) -> Word:
        name = "%" + self.label(self.hint or "t")
        self._lines.append(f"  {name} = {text}")
        return Word(self, element, lanes, name)

    def pure(self, element: str, lanes: int, text: str, *operands: Word) -> Word:
        for operand in operands:
            if not operand.invariant:
                return self.value(element, lanes, text)
        if self.in_prologue:
            return self.value(element, lanes, text)
        if text not in self._hoisted:
            with self.prologue():
                self._hoisted[text] = self.value(element, lanes, text)
            self._hoisted[text].invariant = True
        return self._hoisted[text]

    @property
    def in_prologue(self) -> bool:
        return self._lines is self._prologue

    @contextmanager
    def prologue(self) -> Iterator[None]:
        lines, self._lines = self._lines, self._prologue
        yield
        self._lines = lines

    def constant(self, element: str, number: int | float, lanes: int = 0) -> Word:
        if element.startswith("i"):
            half = 1 << BITS[element] - 1
            number = (int(number) + half) % (2 * half) - half
        text = literal(element, number)
        return Word(self, element, lanes, f"splat ({element} {text})" if lanes else text, number, True)

    def sequence(self, element: str, numbers: Sequence[int]) -> Word:
        items = ", ".join(str(self.constant(element, number)) for number in numbers)
        return Word(self, element, len(numbers), f"<{items}>", invariant=True)

    def poison(self, element: str, lanes: int) -> Word:
        return Word(self, element, lanes, "poison")

    def mask_element(self, bits: int, lanes: int) -> str:
        return "i1" if lanes <= 1 or self.target.mask_registers else f"i{max(bits, 8)}"

    def variable(self, element: str, lanes: int = 0, initial: Word | None = None) -> Variable:
        name = "%" + self.label(self.hint or "v")
        self._allocas.append(f"  {name} = alloca {type_text(element, lanes)}")
        variable = Variable(Word(self, "ptr", 0, name), element, lanes)
        if initial is not None:
            variable.set(initial)
        return variable

    def stack(self, slots: int) -> Word:
        name = "%" + self.label("array")
        self._allocas.append(f"  {name} = alloca [{slots} x i64], align 64")
        return Word(self, "ptr", 0, name)

    def holding(self, initial: Word) -> Variable:
        return self.variable(initial.element, initial.lanes, initial)

    def call(self, result: str, name: str, *arguments: Word) -> Word:
        return self.value(result, 0, self.module.call(result, name, arguments))

    def run(self, helper: Callable[..., None], *arguments: Word, **constants: object) -> None:
        """Calls a function that `helper(code, *parameters, **constants)` writes, once for the module."""
        name = ".".join([helper.__name__.lstrip("_"), *map(str, constants.values())])
        if name not in self.module.functions:
            names = helper.__code__.co_varnames[1:]
            parameters = {key: word.type for key, word in zip(names, arguments, strict=False)}
            code = self.module.function(name, "void", parameters, "internal")
            for parameter, word in zip(code.parameters, arguments, strict=True):
                parameter.element, parameter.lanes = word.element, word.lanes
            helper(code, *code.parameters, **constants)
            code.do("ret void")
        self.do(self.module.call("void", name, arguments))

    def clear(self, address: Word, size: Word | int) -> None:
        self._fill("llvm.memset.p0.i64", address, self.constant("i8", 0), size)

    def copy(self, target: Word, source: Word, size: Word | int) -> None:
        self._fill("llvm.memmove.p0.p0.i64", target, source, size)

    def _fill(self, intrinsic: str, target: Word, source: Word, size: Word | int) -> None:
        size = size if isinstance(size, Word) else self.constant("i64", size)
        self.do(self.module.call("void", intrinsic, [target, source, size, self.constant("i1", 0)]))

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def enter(self, label: str) -> None:
        self.jump(label)
        self.begin(label)

    def branch(self, condition: Word, then: str, otherwise: str, likely: bool | None = None) -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}{_WEIGHTS[likely]}")

    def escape(self, label: str) -> None:
        """Leaves the structured code. What follows in this block is never run."""
        self.jump(label)
        self.begin(self.label("unreached"))

    def give(self, status: Word | int) -> None:
        self.do(f"ret {status if isinstance(status, Word) else self.constant('i32', status)}")
        self.begin(self.label("unreached"))

    @contextmanager
    def when(self, condition: Word, likely: bool | None = None) -> Iterator[None]:
        then, after = self.label("then"), self.label("after")
        self.branch(condition, then, after, likely)
        self.begin(then)
        yield
        self.enter(after)

    def either(
        self,
        condition: Word,
        then: Callable[[], object],
        otherwise: Callable[[], object],
        likely: bool | None = None,
    ) -> None:
        if condition.number is not None:
            (then if condition.number else otherwise)()
            return
        first, second, after = self.label("then"), self.label("else"), self.label("after")
        self.branch(condition, first, second, likely)
        self.begin(first)
        then()
        self.jump(after)
        self.begin(second)
        otherwise()
        self.enter(after)

    def choose(
        self,
        condition: Word,
        then: Callable[[], Word],
        otherwise: Callable[[], Word],
        likely: bool | None = None,
    ) -> Word:
        """The word from the arm that runs, in the type of the first arm's."""
        if condition.number is not None:
            return then() if condition.number else otherwise()
        result: list[Variable] = []
        self.either(
            condition, lambda: result.append(self.holding(then())), lambda: result[0].set(otherwise()), likely
        )
        return result[0].get()

    @contextmanager
    def loop(self, stem: str = "loop") -> Iterator[Loop]:
        loop = Loop(self, self.label(stem), self.label("done"))
        self.enter(loop.head)
        yield loop
        self.jump(loop.head)
        self.begin(loop.exit)

    @contextmanager
    def counting(self, count: Word | int, step: int = 1) -> Iterator[Word]:
        counter = self.holding(self.constant("i64", 0))
        with self.loop() as loop:
            index = counter.get()
            loop.leave_unless(index.lt(count))
            yield index
            counter.set(index + step)

    @contextmanager
    def each_bit(self, bits: Word) -> Iterator[Word]:
        """Loops over the places of an i64's set bits, from the lowest."""
        remaining = self.holding(bits)
        with self.loop("lanes") as loop:
            bits = remaining.get()
            loop.leave_unless(bits.ne(0))
            yield bits.intrinsic("cttz", flag=True)
            remaining.set(bits & (bits - 1))
