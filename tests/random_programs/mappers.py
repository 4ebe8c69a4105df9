"""Writes the source of a random well-typed mapper, and makes inputs for it."""

import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from random_programs.expressions import BOOLS, FLOATS, INTEGERS, NUMPY_TYPES, TYPES, Expressions, name_of

_EDGE_FLOATS = [0.0, -0.0, 0.5, 1.5, 2.5, -1.0, 255.0, 1e-40, 3e9, 1e30, np.inf, -np.inf, np.nan]
_EXCEPTIONS = ["ValueError", "RuntimeError", "IndexError", "ArithmeticError"]
ROW_LENGTH = 3


@dataclass(frozen=True)
class Program:
    """`mapper(i, x, y, row, [rng], **params)` returns or yields tuples of the `emitted` types."""

    seed: int
    source: str
    inputs: tuple  # the types of x, y and row's elements
    generator: str | None
    params: dict
    emitted: tuple
    yields: bool


def random_number(rng, cls):
    if cls in BOOLS:
        return cls(rng.random() < 0.5)
    if cls in FLOATS:
        return cls(rng.choice(_EDGE_FLOATS) if rng.random() < 0.15 else rng.uniform(-10, 10))
    limits = np.iinfo(cls)
    if rng.random() < 0.85:
        return cls(rng.randint(max(limits.min, -12), 20))
    return cls(rng.choice([limits.min, limits.max, rng.randint(limits.min, limits.max)]))


def random_program(seed):
    return _Writer(random.Random(seed)).program(seed)


class _Writer(Expressions):
    def __init__(self, rng):
        super().__init__(rng)
        self.lines = []
        self.indent = 0
        self.count = 0
        self.assignable = []
        self.writable = []
        self.yields = False
        self.result = None  # writes the expression that the function returns or yields

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    @contextmanager
    def block(self, header, **variables):
        """What is first assigned in a block is not used after it."""
        saved = self.variables, self.sequences, self.assignable, self.writable
        self.variables, self.sequences = self.variables | variables, dict(self.sequences)
        self.assignable, self.writable = list(self.assignable), list(self.writable)
        self.line(header)
        self.indent += 1
        yield
        self.indent -= 1
        self.variables, self.sequences, self.assignable, self.writable = saved

    def program(self, seed):
        rng = self.rng
        for _ in range(rng.choice([0, 0, 1, 2])):
            self.helper()
        x, y, row, table = (rng.choice(NUMPY_TYPES) for _ in range(4))
        scale, length = rng.choice(TYPES), rng.choice([1, 4, 7, 40])
        params = {
            "n": rng.randint(-1, 6),
            "scale": random_number(rng, scale),
            "table": np.array([random_number(rng, table) for _ in range(length)]),
        }
        generator = rng.choice(["threefry13", "philox", "taus88"]) if self.chance(0.2) else None
        self.has_generator, self.yields = generator is not None, self.chance(0.5)
        self.sequences = {"row": (row, ROW_LENGTH), "table": (table, length)}
        header = f"def mapper(i, x, y, row, {'rng, ' if generator else ''}*, n, scale, table):"
        with self.block(header, i=int, x=x, y=y, n=int, scale=scale):
            for _ in range(rng.randint(2, 4)):
                self.new_variable()
            kept = rng.sample(self.assignable, 2) + self.assignable[-1:]
            emitted = tuple(self.variables[name] for name in kept)
            self.result = lambda: ", ".join(
                self.leaf(cls) if self.chance(0.7) else self.of(cls, 2) for cls in emitted
            )
            self.statements(rng.randint(2, 6))
            self.line(f"{'yield' if self.yields else 'return'} {', '.join(kept)}")
        source = "\n".join(self.lines) + "\n"
        return Program(seed, source, (x, y, row), generator, params, emitted, self.yields)

    def helper(self):
        name, result = self.fresh("helper"), self.rng.choice(TYPES)
        parameters = {self.fresh("p"): self.rng.choice(TYPES) for _ in range(self.rng.randint(1, 3))}
        self.result = lambda: self.of(result, 2)
        with self.block(f"def {name}({', '.join(parameters)}):", **parameters):
            self.assignable += parameters
            self.statements(self.rng.randint(0, 2))
            self.line(f"return {self.result()}")
        self.helpers[name] = tuple(parameters.values()), result
        self.line("")

    def statements(self, count):
        simple = [self.assignment] * 4 + [self.update] * 3 + [self.new_variable, self.unpacking]
        simple += [self.new_sequence, self.store, self.store, self.exit, self.exit]
        compound = [self.branch] * 3 + [self.for_loop] * 3 + [self.while_loop]
        for _ in range(count):
            self.rng.choice(
                simple + compound * (1 if self.indent > 1 else 2) if self.indent < 4 else simple
            )()

    def body(self):
        self.statements(self.rng.randint(1, 3))

    def new_variable(self):
        name, cls = self.fresh("v"), self.any_type()
        self.line(f"{name} = {self.of(cls, self.rng.choice([0, 2]))}")
        self.variables[name] = cls
        self.assignable.append(name)

    def assignment(self):
        name = self.rng.choice(self.assignable)
        self.line(f"{name} = {self.of(self.variables[name])}")

    def update(self):
        name = self.rng.choice(self.assignable)
        cls = self.variables[name]
        operators = "&|^" if cls in BOOLS else "++-*" if cls in FLOATS else "+++-*^"
        amount = "1" if cls in INTEGERS and self.chance(0.4) else self.of(cls, 2)
        if cls is int and self.chance(0.25):
            self.line(f"{name} = ({name} * 31 + {amount}) & {self.rng.choice([255, 0xFFFF, 0xFFFFFFFF])}")
        else:
            self.line(f"{name} {self.rng.choice(operators)}= {amount}")

    def unpacking(self):
        names = self.rng.sample(self.assignable, min(2, len(self.assignable)))
        values = ", ".join(self.of(self.variables[name], 1) for name in names)
        self.line(f"{', '.join(names)}, = {values},")

    def new_sequence(self):
        name, length, kind = (
            self.fresh("s"),
            self.rng.choice([2, 3, 5, 8, 6 if self.loops else 70]),
            self.rng.random(),
        )
        cls = self.rng.choice(NUMPY_TYPES) if kind < 0.4 else int if kind < 0.55 else self.any_type()
        if kind < 0.4:
            self.line(f"{name} = np.zeros({length}, {name_of(cls)})")
        elif kind < 0.55:
            self.line(f"{name} = list(range({length}))")
        elif kind < 0.75 or length > 5:
            self.line(f"{name} = [{self.of(cls, 1)}] * {length}")
        else:
            items = ", ".join(self.of(cls, 1) for _ in range(length))
            self.line(f"{name} = ({items})" if kind > 0.9 else f"{name} = [{items}]")
        self.sequences[name] = cls, length
        if not (kind > 0.9 and length <= 5):
            self.writable.append(name)
            self.store()

    def store(self):
        if not self.writable:
            self.new_sequence()
            return
        name = self.rng.choice(self.writable)
        cls, first = self.sequences[name][0], f"{name}[{self.index(name)}]"
        if self.chance(0.25):
            second = f"{name}[{self.index(name)}]"
            self.line(f"{first}, {second} = {second}, {first}")
        else:
            self.line(
                f"{first} {self.rng.choice(['=', '=', '|=' if cls in BOOLS else '+='])} {self.of(cls, 2)}"
            )

    def exit(self):
        rng = self.rng
        if self.chance(0.08):
            self.line(f"assert {self.condition()} or {self.small(8)}, 'no luck'")
            return
        if self.chance(0.1):
            with self.block(f"if {self.condition()} and {self.small(4)} == 1:"):
                self.line(f"raise {rng.choice(_EXCEPTIONS)}(f'saw {{{rng.choice(list(self.variables))}}}')")
            return
        if self.yields and self.chance(0.4):
            self.line(f"yield {self.result()}")
            return
        exits = ["return"] if self.yields else [f"return {self.result()}"]
        with self.block(f"if {self.condition()}:"):
            self.statements(rng.choice([0, 0, 1]))
            self.line(rng.choice(exits + ["break", "break", "continue"] * bool(self.loops)))

    def branch(self):
        with self.block(f"if {self.condition(3)}:"):
            self.body()
        if self.chance(0.25):
            with self.block(f"elif {self.condition()}:"):
                self.body()
        if self.chance(0.5):
            with self.block("else:"):
                self.body()

    def loop_body(self, header, first=None, **variables):
        with self.block(header, **variables):
            if first:
                self.line(first)
            self.loops += 1
            self.body()
            self.loops -= 1
        if self.chance(0.1) and header != "while True:":
            with self.block("else:"):
                self.assignment()

    def for_loop(self):
        rng, index, item = self.rng, self.fresh("j"), self.fresh("e")
        short = [name for name, (_, length) in self.sequences.items() if length < 10]
        if not short or self.chance(0.55):
            limit = rng.choice(["3", self.small(5), self.small(4), "n" if "n" in self.variables else "2"])
            ends = [limit, limit, f"{self.small(3)}, {limit}", f"{limit}, -1, -1", f"-2, {limit}, 2"]
            self.loop_body(f"for {index} in range({rng.choice(ends)}):", **{index: int})
            return
        name = rng.choice(short)
        variables = {index: int, item: self.sequences[name][0]}
        if self.chance(0.4):
            self.loop_body(f"for {index}, {item} in enumerate({name}):", **variables)
        else:
            forms = [("len({0})", "{1}"), ("1, len({0})", "{1} - 1"), ("len({0})", "len({0}) - 1 - {1}")]
            forms += [("len({0}) - 1", "{1} + 1"), ("0, len({0}), 2", "{1}"), ("len({0})", "-{1}")]
            ends, at = (
                text.format(name, index) for text in rng.choice([*forms * 3, ("len({0})", "{1} + 1")])
            )
            self.loop_body(f"for {index} in range({ends}):", f"{item} = {name}[{at}]", **variables)

    def while_loop(self):
        counter = self.fresh("k")
        self.line(f"{counter} = 0")
        self.variables[counter] = int
        if self.chance(0.7):
            self.loop_body(
                f"while {counter} < {self.rng.randint(1, 5)} and {self.condition()}:", f"{counter} += 1"
            )
        else:
            self.loop_body("while True:", f"if ({counter} := {counter} + 1) > {self.small(5)}: break")
