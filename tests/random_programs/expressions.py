"""Writes random expressions of a given type. Python and NumPy themselves say what each operator gives."""

import functools
import itertools

import numpy as np

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = [int, *SIGNED, *UNSIGNED]
FLOATS = [float, np.float32, np.float64]
BOOLS = [bool, np.bool_]
NUMPY_TYPES = [np.bool_, *SIGNED, *UNSIGNED, np.float32, np.float64]
# Weighted toward what users write most.
TYPES = [*INTEGERS, *FLOATS, *BOOLS, *[int] * 7, *[float] * 3, np.float32, np.int32, np.uint32]

_OPERATORS = ["+", "-", "*", "+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>"]
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
_EXACT_FUNCTIONS = ["np.floor", "np.ceil", "np.trunc", "np.rint", "np.sqrt", "abs"]
_LIBRARY_FUNCTIONS = ["exp", "log", "sin", "tanh", "log1p", "atan", "erf", "sqrt"]
_FLOAT_LITERALS = [0.0, -0.0, 0.5, 1.0, -1.0, 0.1, 2.0, 0.25, 3.0, -7.5, 255.0, 1e-3, 1e10]
_LARGE_LITERALS = [255, 256, 1000, 65535, 2**31 - 1, 2**31, 2**32 - 1, -(2**31), 2654435761, 2**62]


def name_of(cls):
    return cls.__name__ if cls in (bool, int, float) else "np." + cls.__name__


def in_python(cls):
    """The type that `item()` gives."""
    return int if cls in INTEGERS else float if cls in FLOATS else bool


@functools.cache
def _operand_types(operator, result):
    pairs = []
    for left, right in itertools.product(TYPES, TYPES):
        if np.uint64 in (left, right) and (left in SIGNED or right in SIGNED):
            continue  # refused, as NumPy would make it a float
        if _result_type(operator, left, right) is result:
            pairs.append((left, right))
    return pairs


@functools.cache
def _result_type(operator, left, right):
    try:
        return type(eval(f"a {operator} b", {"a": left(1), "b": right(1)}))
    except TypeError:
        return None


class Expressions:
    """Every variable keeps one type, so that joins promote nothing and Python's types are the compiler's."""

    def __init__(self, rng):
        self.rng = rng
        self.variables = {}  # name: type
        self.sequences = {}  # name: (element type, length)
        self.helpers = {}  # name: (parameter types, result type)
        self.has_generator = False
        self.loops = 0  # around what is being written

    def chance(self, probability):
        return self.rng.random() < probability

    def any_type(self):
        if self.variables and self.chance(0.6):
            return self.rng.choice(list(self.variables.values()))
        return self.rng.choice(TYPES)

    def of(self, cls, depth=3):
        if depth <= 0 or self.chance(0.12):
            return self.leaf(cls)
        makers = [self.binary] * 6 + [self.converted, self.choice, self.element, self.call, self.draw]
        if cls in BOOLS:
            makers = [self.comparison] * 8 + [self.logic] * 3 + makers[5:]
        else:
            makers += [self.unary, self.extreme, self.function]
        return self.rng.choice(makers)(cls, depth - 1) or self.leaf(cls)

    def leaf(self, cls):
        names = [name for name, type in self.variables.items() if type is cls]
        if names and self.chance(0.8):
            return self.rng.choice(names)
        if self.variables and self.chance(0.5):
            name = self.rng.choice(list(self.variables))
            return self.cast(name, self.variables[name], cls)
        return self.literal(cls)

    def literal(self, cls, small=False):
        if cls in BOOLS:
            number = self.chance(0.5)
        elif cls in FLOATS:
            number = self.rng.choice(_FLOAT_LITERALS)
        elif cls is int and not small and self.chance(0.2):
            number = self.rng.choice(_LARGE_LITERALS)
        else:
            low = 0 if small or cls in UNSIGNED else -9
            number = self.rng.choice([1, 2, 3, 4, 7, 8, 10, 100, self.rng.randint(low, 20)])
        return f"({number!r})" if cls in (bool, int, float) else f"{name_of(cls)}({number!r})"

    def cast(self, text, source, target):
        if source is target:
            return text
        if source in FLOATS and target in INTEGERS:
            # NumPy leaves a float that is out of range to the C compiler.
            tame = f"min(1e6, max(-1e6, float({text})))" if self.chance(0.85) else text
            return self.cast(f"{self.rng.choice(['int', 'int', 'round'])}({tame})", int, target)
        if source is np.uint64 and target is int:
            text = f"np.int64({text} >> 33)"  # an int made from a uint64 is unsigned when compiled
        if source is int and target in SIGNED + UNSIGNED and self.chance(0.95):
            text = f"np.int64({text})" if self.chance(0.6) else f"{text} & 127"
        return f"{name_of(target)}({text})"

    def converted(self, cls, depth):
        source = self.any_type()
        return self.cast(self.of(source, depth), source, cls)

    def operands(self, operator, cls, depth):
        if not (pairs := _operand_types(operator, cls)):
            return None
        familiar = [pair for pair in pairs if set(pair) <= {cls, int, *self.variables.values()}]
        types = self.rng.choice(familiar if familiar and self.chance(0.8) else pairs)
        texts = []
        for own, other in types, types[::-1]:
            # A Python int that its NumPy partner cannot hold is an error, which is wanted only now and then.
            if own is int and other in SIGNED + UNSIGNED and self.chance(0.95):
                texts.append(self.literal(int, small=True) if self.chance(0.6) else self.small(128, depth))
            else:
                texts.append(self.of(own, depth))
        return (*texts, types[1])

    def binary(self, cls, depth):
        operator = self.rng.choice(_OPERATORS)
        if not (found := self.operands(operator, cls, depth)):
            return None
        left, right, right_type = found
        if operator in ("<<", ">>") and right_type in INTEGERS and self.chance(0.9):
            right = f"({right} & {self.rng.choice([3, 7, 7, 31, 63])})"
        elif operator in ("/", "//", "%") and self.chance(0.85):
            right = (
                f"({right} or {name_of(right_type)}(3))"
                if self.chance(0.5)
                else self.literal(right_type, True)
            )
        return f"({left} {operator} {right})"

    def comparison(self, cls, depth):
        operator = self.rng.choice(_COMPARISONS)
        if cls is bool and self.chance(0.15):
            low, middle, high = (self.of(self.rng.choice([int, int, float]), depth - 1) for _ in range(3))
            return f"({low} {operator} {middle} {self.rng.choice(_COMPARISONS)} {high})"
        left, right, _ = self.operands(operator, cls, depth)
        return f"({left} {operator} {right})"

    def logic(self, cls, depth):
        if cls is bool and self.chance(0.3):
            return f"(not {self.condition(depth)})"
        return f"({self.of(cls, depth)} {self.rng.choice(['and', 'or'])} {self.of(cls, depth)})"

    def condition(self, depth=2):
        return self.of(self.rng.choice([bool, bool, bool, np.bool_, np.bool_, self.any_type()]), depth)

    def choice(self, cls, depth):
        if self.chance(0.2):
            return self.logic(cls, depth)
        return f"({self.of(cls, depth)} if {self.condition(depth)} else {self.of(cls, depth)})"

    def unary(self, cls, depth):
        return f"({self.rng.choice(['-', 'abs', '~' if cls in INTEGERS else '+'])}({self.of(cls, depth)}))"

    def extreme(self, cls, depth):
        operands = ", ".join(self.of(cls, depth) for _ in range(self.rng.choice([2, 2, 3])))
        return f"{self.rng.choice(['min', 'max'])}({operands})"

    def function(self, cls, depth):
        if cls is int and self.sequences:
            name = self.rng.choice(list(self.sequences))
            if self.sequences[name][1] > 10 and (self.loops or self.chance(0.7)):
                return f"len({name})"
            term = self.cast("item", self.sequences[name][0], int)
            return self.rng.choice([f"len({name})", f"sum({term} % 100 for item in {name})"])
        if cls not in FLOATS:
            return None
        if self.chance(0.15):
            return f"ff.math.fma({', '.join(self.of(cls, depth) for _ in range(3))})"
        if cls is float or self.chance(0.4):
            return f"ff.math.{self.rng.choice(_LIBRARY_FUNCTIONS)}({self.of(cls, depth)})"
        return f"{self.rng.choice(_EXACT_FUNCTIONS)}({self.of(cls, depth)})"

    def small(self, limit, depth=1):
        """A Python int from 0 up to the limit."""
        if limit & (limit - 1) == 0 and self.chance(0.5):
            return f"({self.of(int, depth)} & {limit - 1})"
        return f"({self.of(int, depth)} % {limit})"

    def index(self, name):
        length, kind = self.sequences[name][1], self.rng.random()
        if kind < 0.25:
            return str(self.rng.randrange(-length, length))
        if kind < 0.5:
            return self.small(length)
        if kind < 0.65:
            return f"{self.of(int, 1)} % len({name})"
        if kind < 0.8:
            return f"{self.small(2 * length)} - {length}"
        if kind < 0.94:
            return f"min(max({self.of(int, 1)}, {-length}), len({name}) - 1)"
        return (
            self.small(length + 1) if self.chance(0.6) else self.leaf(self.rng.choice([int, int, np.uint8]))
        )

    def element(self, cls, depth):
        if not self.sequences:
            return None
        name = self.rng.choice(list(self.sequences))
        return self.cast(f"{name}[{self.index(name)}]", self.sequences[name][0], cls)

    def call(self, cls, depth):
        if not self.helpers:
            return None
        name = self.rng.choice(list(self.helpers))
        parameters, result = self.helpers[name]
        return self.cast(f"{name}({', '.join(self.of(each, depth - 1) for each in parameters)})", result, cls)

    def draw(self, cls, depth):
        if not self.has_generator or self.loops > 1:  # a draw is long work for the interpreter
            return None
        draws = [
            ("rng.random()", float),
            ("rng.random(dtype=np.float32)", np.float32),
            ("rng.standard_normal(dtype=np.float32)", np.float32),
            ("rng.uniform(-4.0, 4.0)", float),
            ("rng.integers(10)", int),
            (f"rng.integers(-3, {self.small(50)})", int),
        ]
        return self.cast(*self.rng.choice(draws), cls)
