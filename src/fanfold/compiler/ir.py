"""The intermediate representation: typed, in single assignment, and structured.

A kernel says what happens to one record. A value is visible after its definition, in its own block
and the blocks nested there; it leaves a block only as one of the block's outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from fanfold.compiler.types import Number, ScalarLayout, TextLayout, Type
from fanfold.structs import dataclass

MAX_POSITIONS = 1 << 62


@dataclass(frozen=True, slots=True)
class Location:
    """The user's source that a statement came from. Code inlined from the library has its caller's."""

    file: str
    line: int
    function: str
    columns: tuple[int, int] | None = None


@dataclass(eq=False, slots=True)
class Value:
    """Compared by identity. The name is the user's variable, if any: a hint for readers, not unique."""

    type: Type
    name: str = ""


@dataclass(eq=False, slots=True)
class Constant(Value):
    number: Number = 0


@dataclass(eq=False, slots=True)
class Undefined(Value):
    """An output or initial value that cannot affect the result, so that any value may stand for it."""


@dataclass(frozen=True, eq=False, slots=True)
class Array:
    """Read-only memory passed at run time. Element `index` starts `index * unit` bytes from its address.

    The index may be negative, and the address unaligned.
    """

    type: Type
    name: str
    unit: int
    swapped: bool = False  # stored in the opposite byte order


@dataclass(frozen=True, eq=False, slots=True)
class Table:
    """Read-only memory whose contents are part of the kernel."""

    type: Type
    name: str
    data: NDArray[Any]  # flat, contiguous and of the type's dtype


@dataclass(frozen=True, eq=False, slots=True)
class Local:
    """Memory private to one record, or one iteration of the Spread that writes it. Undefined at first."""

    type: Type
    name: str
    size: int


# Text is a view: the address of its first byte, an i64, and its length. Whatever holds text is followed
# by this many bytes that may be read, though they mean nothing.
TEXT_PADDING = 64
MATCH_WIDTH = 32


@dataclass(frozen=True, slots=True)
class AddressOf:
    """Element `index` is the address of the target's byte `index`. The target's type is u8.

    For a Local, this counts as reading it: what was stored before can be read through the address.
    """

    target: Array | Table | Local
    type: Type = Type.I64
    name: str = "address"


@dataclass(frozen=True, slots=True)
class Bytes:
    """Element `index` is the unsigned little-endian integer at that address, which may be unaligned."""

    type: Type
    name: str = "bytes"


@dataclass(frozen=True, slots=True)
class Matches:
    """Bit i of element `index` says whether the byte at address `index + i` is in any inclusive range."""

    ranges: tuple[tuple[int, int], ...]
    type: Type = Type.U32
    name: str = "matches"


@dataclass(frozen=True, slots=True)
class Sieve:
    """Element `index` says whether the `depth` bytes at that address have one of eight classes in common.

    Byte i has the classes that are bits of both tables[32i + byte % 16] and tables[32i + 16 + byte // 16].
    It serves only to save work, so a device that has no quick way may say true regardless.
    """

    tables: Array  # contiguous u8
    depth: int
    type: Type = Type.BOOL
    name: str = "sieve"


Buffer: TypeAlias = Array | Table | Local | AddressOf | Bytes | Matches | Sieve


@dataclass(frozen=True, slots=True)
class Field:
    """How to show one of a check's operands in its message, as in an f-string."""

    layout: ScalarLayout | TextLayout  # text takes two operands
    conversion: str = ""  # "", "s", "r" or "a"
    spec: str = ""


@dataclass(frozen=True, slots=True)
class Failure:
    """The exception that a failed check raises. Fields take the check's operands in order."""

    exception: type[BaseException]
    message: tuple[str | Field, ...]


# Accumulators are all that a record can change. Each has `keys` independent cells, or one if that is
# None, and each is compared by identity.


@dataclass(frozen=True, eq=False, slots=True)
class Sum:
    """The exact sum of bools, integers or floats."""

    name: str
    keys: int | None
    type: Type


@dataclass(frozen=True, eq=False, slots=True)
class Least:
    """The `keep` lexicographically least rows of signed integers, duplicates included.

    If it `stops`, it is unkeyed, keeps one row and has the position first, so that no later record
    can change it. A job whose accumulators all stop is over once each has a row.
    """

    name: str
    keys: int | None
    types: tuple[Type, ...]
    keep: int = 1
    stops: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Append:
    """Every row, in order of position and then of emission. It keeps its own copy of any text."""

    name: str
    types: tuple[Type, ...]
    keys: None = None
    texts: tuple[int, ...] = ()  # the columns that are a text's address; the next one is its length
    # The rest are for the host, and only if a Dictionary owns it. Its rows are then put in order as tuples.
    cells: int = 1  # for each of the dictionary's keys
    keep: int = 0  # if not 0, only this many of the least rows of each key matter
    descending: bool = False  # whether texts sort in reverse


@dataclass(frozen=True, eq=False, slots=True)
class Dictionary:
    """Numbers distinct keys, which are rows of integers and texts, for the accumulators that it owns.

    An owned accumulator has `capacity * cells` keys, and key `number * cells + cell`; an owned Append has
    that key as its first column, and keeps no order. Before an Intern, a device may set the dictionary and
    all that it owns aside, and start again from empty; so a number is good only until the dictionary's next
    Intern, and may not leave its block.
    """

    name: str
    types: tuple[Type, ...]
    texts: tuple[int, ...]  # as in Append
    capacity: int
    keys: None = None


@dataclass(frozen=True, eq=False, slots=True)
class Fold:
    """Rows combined by the user's function, whose body reads `left`, `right` and the kernel's arguments.

    Unkeyed, a record emits at most one row, and rows are combined in the fixed tree over positions.
    Keyed, they are combined in any order.
    """

    name: str
    keys: int | None
    left: tuple[Value, ...]
    right: tuple[Value, ...]
    body: Block


Accumulator: TypeAlias = Sum | Least | Append | Fold | Dictionary

# An exact sum is written as int64 digits, where digit r counts units of 2 ** (DIGIT_BITS * (low + r)).
# A digit may be any int64: carries need not have been propagated.
DIGIT_BITS = 32
FLOAT_LOW_DIGIT = -34
FLOAT_DIGITS = 68
INTEGER_DIGITS = 4
# What a float sum has seen besides finite numbers.
SAW_NAN, SAW_POSITIVE_INFINITY, SAW_NEGATIVE_INFINITY = 1, 2, 4


@dataclass(frozen=True, slots=True)
class Block:
    statements: tuple[Statement, ...]
    outputs: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """A row of `operations.OPERATIONS`. It has no effect and never traps, so it may run speculatively."""

    result: Value
    opcode: str
    operands: tuple[Value, ...]
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Load:
    """The index, an i32 or i64, is in bounds only where control reaches, after the checks before it."""

    result: Value
    buffer: Buffer
    index: Value
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Store:
    buffer: Local
    index: Value
    value: Value
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Check:
    """Ends the record with an exception unless the condition holds."""

    condition: Value
    failure: Failure
    operands: tuple[Value, ...] = ()
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Emit:
    """Gives a row to an accumulator. The key, an i32 or i64 in range, is there if that has keys."""

    accumulator: Accumulator
    key: Value | None
    values: tuple[Value, ...]
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Intern:
    """The result, an i32 below the capacity, is the key's number. It is never dead: the key is now seen."""

    result: Value
    dictionary: Dictionary
    values: tuple[Value, ...]
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class If:
    """The results are the outputs of the block that ran. If `rare`, few records take `then`."""

    results: tuple[Value, ...]
    condition: Value
    then: Block
    otherwise: Block
    rare: bool = False
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """The only loop. `count` has the type of `index`, i32 or i64; None means no limit.

    carried = initial
    for index in range(count):
        again, *carried = body(index, carried)
        if not again:
            break
    results = carried
    """

    results: tuple[Value, ...]
    count: Value | None
    index: Value
    carried: tuple[Value, ...]
    initial: tuple[Value, ...]
    body: Block
    location: Location | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Spread:
    """A map-reduce inside a record: the body runs for each i64 `index` below `count`, in any order.

    The body emits only to these accumulators, unkeyed Sums and unkeyed Leasts that keep one row, and
    stores only to locals that nothing outside it uses. It fails as its lowest failing index does, unless
    the accumulators all stop before that. Afterwards each i64 local in `totals` holds its accumulator:

    - a Sum of floats: FLOAT_DIGITS digits from FLOAT_LOW_DIGIT, then the SAW_ flags;
    - another Sum: INTEGER_DIGITS digits;
    - a Least: its row, then 1 if it has one and 0 if not.
    """

    count: Value
    index: Value
    body: Block
    accumulators: tuple[Sum | Least, ...]
    totals: tuple[Local, ...]
    location: Location | None = None


@dataclass(frozen=True, slots=True)
class Subroutine:
    """A large library function of numbers and addresses. It has no effect, and cannot fail.

    A device may compile it once for all kernels. Otherwise `library.subroutines` inlines it.
    """

    function: Callable[..., Any]
    parameters: tuple[Type, ...]
    results: tuple[Type, ...]

    @property
    def name(self) -> str:
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"


class Definition(NamedTuple):
    parameters: tuple[Value, ...]
    body: Block  # whose outputs are the subroutine's results


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    results: tuple[Value, ...]
    subroutine: Subroutine
    operands: tuple[Value, ...]
    location: Location | None = None


Statement: TypeAlias = Op | Load | Store | Check | Emit | Intern | Call | If | Loop | Spread


@dataclass(frozen=True, slots=True)
class Summary:
    """A promise that unkeyed accumulators, given by their places, hold only facts about a Sum's floats.

    A device may ignore it, or ignore what is emitted to them and work that out from what `total` is given.
    """

    total: int
    # Sums of f64, each with the power of two that it counts in. Together they are the exact sum of the
    # squares, however that is shared out. An infinity's square is infinite.
    squares: tuple[tuple[int, int], ...]
    # Leasts of a float's bits, with all but the sign inverted if that is set; for `greatest`, inverted again.
    # NaN is the least integer in both.
    least: int
    greatest: int


@dataclass(frozen=True, eq=False, slots=True)
class Kernel:
    """`position` is an i64 below MAX_POSITIONS. Passes keep the order of arguments and accumulators."""

    name: str
    position: Value
    arguments: tuple[Value | Array, ...]
    accumulators: tuple[Accumulator, ...]
    body: Block
    # For each accumulator that a Dictionary owns, its place among the accumulators and the owner's.
    owners: tuple[tuple[int, int], ...] = ()
    summaries: tuple[Summary, ...] = ()


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    match statement:
        case If():
            return statement.then, statement.otherwise
        case Loop() | Spread():
            return (statement.body,)
    return ()


def operands_of(statement: Statement) -> tuple[Value, ...]:
    """The values that a statement reads itself, leaving out what its blocks read."""
    match statement:
        case Op() | Call():
            return statement.operands
        case Load():
            return (statement.index,)
        case Store():
            return statement.index, statement.value
        case Check():
            return statement.condition, *statement.operands
        case Emit():
            return statement.values if statement.key is None else (statement.key, *statement.values)
        case Intern():
            return statement.values
        case If():
            return (statement.condition,)
        case Loop():
            return statement.initial if statement.count is None else (statement.count, *statement.initial)
        case Spread():
            return (statement.count,)


def results_of(statement: Statement) -> tuple[Value, ...]:
    match statement:
        case Op() | Load() | Intern():
            return (statement.result,)
        case If() | Loop() | Call():
            return statement.results
    return ()


def subroutines_of(kernel: Kernel) -> list[Subroutine]:
    blocks = kernel.body, *(each.body for each in kernel.accumulators if isinstance(each, Fold))
    calls = (each for block in blocks for each in walk(block) if isinstance(each, Call))
    return list(dict.fromkeys(call.subroutine for call in calls))


def memory_behind(buffer: Buffer) -> Buffer:
    """The array, table or local that a load needs to have at hand, or else the buffer itself."""
    match buffer:
        case AddressOf():
            return buffer.target
        case Sieve():
            return buffer.tables
    return buffer


def local_behind(buffer: Buffer) -> Local | None:
    """The local whose stores a load from this buffer depends on."""
    target = buffer.target if isinstance(buffer, AddressOf) else buffer
    return target if isinstance(target, Local) else None


def walk(block: Block) -> Iterator[Statement]:
    """Every statement in program order, each before those nested in it."""
    for statement in block.statements:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)
