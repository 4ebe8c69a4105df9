"""Merges the states of two paths into one that stands for either."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any, TypeAlias, get_args

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.builder import FALSE, TRUE
from fanfold.compiler.frontend import open_lists, storage
from fanfold.compiler.frontend.diagnostics import Refusal
from fanfold.compiler.frontend.scalars import coerce, join_layouts, layout_of_scalar, promote
from fanfold.compiler.frontend.stand_ins import as_view, is_text
from fanfold.compiler.frontend.symbols import (
    NONE,
    UNBOUND,
    Address,
    Array,
    Caught,
    Dict,
    Known,
    Lazy,
    Live,
    Maybe,
    Memory,
    OpenList,
    Poison,
    Scalar,
    Symbol,
    Tuple,
    describe,
    int64,
)  # fmt: skip
from fanfold.compiler.frontend.trace import State, Trace
from fanfold.compiler.types import ScalarLayout
from fanfold.structs import dataclass

# Gives the value that stands for one from each path. None is a path on which it does not matter.
Merge: TypeAlias = Callable[[ir.Value | None, ir.Value | None, str], ir.Value]

RESULT = "return"
STACK = "<stack>"
_SYMBOL_CLASSES = frozenset(get_args(Symbol))
_ONE_KIND = "Give it the same kind of value on every path, or use two variables."


@dataclass
class Side:
    """One path into a join. It is taken if `when`; the join may need some work done on it first."""

    state: State | None
    when: ir.Value = TRUE
    preparation: list[ir.Statement] = field(default_factory=list)

    def finish(self, block: list[ir.Statement], values: Sequence[ir.Value]) -> list[ir.Value]:
        """Append the preparation to the path's block, and give these values as that block sees them."""
        if self.when is TRUE or all(isinstance(statement, ir.Op) for statement in self.preparation):
            block += self.preparation
            return list(values)
        inner = defined_in(self.preparation)
        results = {value: ir.Value(value.type, value.name) for value in values if value in inner}
        taken = ir.Block(tuple(self.preparation), tuple(results))
        skipped = ir.Block((), tuple(ir.Undefined(value.type) for value in results))
        block.append(ir.If(tuple(results.values()), self.when, taken, skipped))
        return [results.get(value, value) for value in values]


def defined_in(statements: Sequence[ir.Statement]) -> set[ir.Value]:
    return {result for statement in statements for result in ir.results_of(statement)}


def same_value(a: ir.Value, b: ir.Value) -> bool:
    if isinstance(a, ir.Constant) and isinstance(b, ir.Constant):
        return a.type is b.type and repr(a.number) == repr(b.number)
    return a is b


class _Mismatch(Exception):
    pass


class Join:
    """Mutable things older than `born` keep their identity. Different ones that meet in one variable are
    copied into a new one, and noted as its possible aliases.

    At a loop's header, `left` is the header's own state and `owned` has the copies made for it so far.
    """

    def __init__(
        self,
        trace: Trace,
        left: Side,
        right: Side,
        merge: Merge,
        born: int,
        owned: set[Address] | None = None,
    ) -> None:
        self.trace = trace
        self.sides = left, right
        self.merge = merge
        self.born = born
        self.owned = owned
        self.joined: State = {}
        self.pairs: dict[tuple[Address | None, Address | None], Address] = {}
        self.lazies: dict[tuple[int, int], Lazy] = {}
        self.late_copies: list[tuple[Side, Callable[[], None]]] = []
        self.name = ""
        self.list_grew = False

    def states(self, unchanged: State) -> State:
        """On a path that is alone, entries shared with `unchanged` need no work."""
        left, right = (side.state for side in self.sides)
        for key in list({**(left or {}), **(right or {})}):
            if key == storage.ALIASES or (isinstance(key, Address) and key.serial >= self.born):
                continue
            absent = None if isinstance(key, Address) else UNBOUND
            a, b = (None if state is None else state.get(key, absent) for state in (left, right))
            if (a is b and not self.owned) or (b is None and a is unchanged.get(key)):
                self.joined[key] = a or UNBOUND
            elif a is None and b is unchanged.get(key):
                self.joined[key] = b or UNBOUND
            elif isinstance(key, Address):
                self.name = ""
                self.joined[key] = self._contents(key, a, b)
            else:
                self.joined[key] = self._variable(key, a, b)
        for side, copy in self.late_copies:
            with self._on(side):
                copy()
        self._note_aliases()
        return self.joined

    @contextmanager
    def _on(self, side: Side) -> Iterator[None]:
        with self.trace.aside(side.state) as statements, self.trace.catching(None):
            yield
            side.state = self.trace.state
        side.preparation += statements

    def _variable(self, key: Hashable, a: Symbol | None, b: Symbol | None) -> Symbol:
        name = key[-1] if isinstance(key, tuple) and isinstance(key[-1], str) else ""
        self.name = name if name.isidentifier() and name != RESULT else ""
        subject = "a result" if name == RESULT else f"the variable {name!r}" if self.name else "an expression"
        try:
            joined: Symbol = self._symbol(a, b)
            return joined
        except _Mismatch as mismatch:
            one, other = mismatch.args
            kinds = (
                f"{one} on one path and {other} on another"
                if one != other
                else f"not the same on every path ({one})"
            )
            return Poison(f"{subject} that is {kinds}".replace("' that is", "', which is"), _ONE_KIND)
        except Refusal as refusal:
            return Poison(f"{subject}, where paths join: {refusal.what}", refusal.advice)

    def _symbol(self, a: Any, b: Any) -> Any:
        if a is b and not self.owned:
            return a
        if isinstance(a, Poison) or isinstance(b, Poison):
            return a if isinstance(a, Poison) else b
        if a is None or b is None:
            return self._fields(a, b)
        for missing in (UNBOUND, NONE):
            (in_a, payload_a), (in_b, payload_b) = _split(a, missing), _split(b, missing)
            if payload_a is None and payload_b is None:
                return missing
            if payload_a is not a or payload_b is not b:
                payload = self._symbol(payload_a, payload_b)
                if isinstance(payload, Poison):
                    return payload
                return Maybe(
                    self.merge(in_a, in_b, f"has_{self.name}" if self.name else ""), payload, missing
                )
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            return self._scalars(a, b)
        if isinstance(a, Caught) and isinstance(b, Caught):
            return Caught(self._union(a.sites, b.sites))
        if is_text(a) and is_text(b) and a != b:
            with self._on(self.sides[0]):
                a = as_view(self.trace, a)
            with self._on(self.sides[1]):
                b = as_view(self.trace, b)
        if self.owned is not None and isinstance(a, Array) != isinstance(b, Array):
            a, b = self._as_total(0, a, b), self._as_total(1, b, a)
        if isinstance(a, Array) and isinstance(b, Array) and a.storage is not b.storage:
            if not (isinstance(a.storage, Lazy) and isinstance(b.storage, Lazy)):
                a, b = self._as_whole_locals(a, b)
        if type(a) is not type(b):
            raise _Mismatch(describe(a), describe(b))
        try:
            return self._fields(a, b)
        except _Mismatch as mismatch:
            raise _Mismatch(*(mismatch.args or (describe(a), describe(b)))) from None

    def _fields(self, a: Any, b: Any) -> Any:
        """Join two things of one class, or carry one over, part by part."""
        either = b if a is None else a
        if isinstance(either, ir.Value):
            return self.merge(a, b, self.name)
        if isinstance(either, Address):
            return self._address(a, b)
        if type(either) is tuple:
            if a is not None and b is not None and len(a) != len(b):
                raise _Mismatch
            nothing = (None,) * len(either)
            return tuple(map(self._part, nothing if a is None else a, nothing if b is None else b))
        if isinstance(either, Lazy):
            return self._lazy(a, b)
        if type(either) in _SYMBOL_CLASSES and not isinstance(either, Known | Live):
            parts = (self._part(getattr(a, name, None), getattr(b, name, None)) for name in either.__slots__)
            return type(either)(*parts)
        if a is not None and b is not None and a != b:
            raise _Mismatch
        return either

    def _lazy(self, a: Any, b: Any) -> Lazy:
        """What several others are computed from is joined once, and stays one thing."""
        if a and b and a.load is not b.load:
            raise _Mismatch("a vector whose length varies", "a different one")
        if (id(a), id(b)) not in self.lazies:
            self.lazies[id(a), id(b)] = Lazy((a or b).load, self._fields(a and a.operands, b and b.operands))
        return self.lazies[id(a), id(b)]

    def _part(self, a: Any, b: Any) -> Any:
        return self._symbol(a, b) if type(b if a is None else a) in _SYMBOL_CLASSES else self._fields(a, b)

    def _scalars(self, a: Scalar, b: Scalar) -> Scalar:
        if a == b and a.overflows:
            return a
        layout = join_layouts(a, b)
        values = []
        for side, scalar in zip(self.sides, (a, b), strict=True):
            if scalar.type is not layout.type or scalar.overflows:
                with self._on(side):
                    scalar = coerce(self.trace, scalar, layout)
            values.append(scalar.value)
        return Scalar(self.merge(values[0], values[1], self.name), layout.weak)

    def _as_total(self, place: int, start: Symbol, total: Symbol) -> Symbol:
        """A constant that a loop goes on to add arrays to, as in `total = 0`, is an array from the start."""
        if not (isinstance(start, Scalar) and isinstance(total, Array)):
            return start
        if not (start.weak and isinstance(start.value, ir.Constant)):
            return start
        with self._on(self.sides[place]):
            shape = Tuple(tuple(Scalar(length, True) for length in total.shape))
            type = promote(ScalarLayout(total.type, False), layout_of_scalar(start)).type
            return self.trace.call(Known(np.full), shape, start, Known(type.dtype))

    def _as_whole_locals(self, a: Array, b: Array) -> list[Array]:
        """Views of different memory can only join as copies."""
        shapes = [[self.trace.pin(size) for size in array.shape] for array in (a, b)]
        if shapes[0] != shapes[1] or None in shapes[0] or a.cls is not b.cls:
            raise _Mismatch(describe(a), describe(b))
        type = promote(ScalarLayout(a.type, False), ScalarLayout(b.type, False)).type
        arrays = []
        for side, array in zip(self.sides, (a, b), strict=True):
            assert side.state is not None
            whole = array
            if array.type is not type or not storage.is_whole(side.state, array):
                with self._on(side):
                    whole = storage.copy_array(self.trace, array, type)
                if isinstance(array.storage, Address):
                    sources = {
                        array.storage,
                        *(y for x, y in storage.aliases_in(side.state) if x is array.storage),
                    }
                    pairs = {pair for x in sources for pair in ((x, whole.storage), (whole.storage, x))}
                    side.state[storage.ALIASES] = Known(storage.aliases_in(side.state) | pairs)
            arrays.append(dataclasses.replace(whole, cls=a.cls, writable=a.writable and b.writable))
        return arrays

    def _address(self, a: Address | None, b: Address | None) -> Address:
        either = a or b
        assert either is not None
        is_one = a is b or a is None or b is None
        if is_one and either.serial < self.born:
            return either
        if (a, b) not in self.pairs:
            if self.owned is None:
                address = either if is_one else self.trace.new_address()
            elif a is not None and a in self.owned and a not in self.pairs.values():
                address = a
            else:
                address = self.trace.new_address()
                self.owned.add(address)
            self.pairs[a, b] = address
            left, right = (side.state or {} for side in self.sides)
            self.joined[address] = self._contents(address, left.get(a), right.get(b))
        return self.pairs[a, b]

    def _contents(self, address: Address, a: Symbol | None, b: Symbol | None) -> Symbol:
        if isinstance(a, Poison) or isinstance(b, Poison):
            return a if isinstance(a, Poison) else b or UNBOUND
        given = [contents for contents in (a, b) if contents is not None]
        lengths = {storage.length_of_contents(each) for each in given if isinstance(each, Tuple | Memory)}
        self.list_grew |= len(lengths) > 1
        name = self.name
        try:
            if len(lengths) > 1 or any(isinstance(each, OpenList) for each in given):
                return self._open_list(address, a, b, given)
            if any(isinstance(each, Memory) for each in given):
                return self._memory(address, a, b, given)
            if isinstance(a, Dict) and isinstance(b, Dict):
                return self._union(a, b)
            return self._variable((None, name), a, b)
        except Refusal as refusal:
            return Poison(refusal.what, refusal.advice)
        finally:
            self.name = name

    def _union(self, a: Dict, b: Dict) -> Dict:
        ones, others = a.entries, b.entries
        pairs = ((key, ones.get(key, UNBOUND), others.get(key, UNBOUND)) for key in ones | others)
        return Dict.of({key: self._variable((None, key), one, other) for key, one, other in pairs})

    def _memory(
        self, address: Address, a: Symbol | None, b: Symbol | None, given: Sequence[Symbol]
    ) -> Symbol:
        if given[0] == given[-1] and address.serial < self.born:
            return given[0]
        layout = promote(storage.element_layout(given[0]), storage.element_layout(given[-1]))
        size = storage.length_of_contents(given[0])
        memory = storage.memory_for(self.trace, address, layout, size)
        for side, contents in zip(self.sides, (a, b), strict=True):
            if contents is None or (isinstance(contents, Memory) and contents.local is memory.local):
                continue
            if isinstance(contents, Memory) and self._is_rewritten(contents):
                # As in `a, b = b, a`: save it before any of the copies.
                saved = storage.memory_for(self.trace, self.trace.new_address(), layout, size)
                with self._on(side):
                    storage.copy_contents(self.trace, contents, saved)
                contents = saved
            self.late_copies.append(
                (side, functools.partial(storage.copy_contents, self.trace, contents, memory))
            )
        return memory

    def _open_list(
        self, address: Address, a: Symbol | None, b: Symbol | None, given: Sequence[Symbol]
    ) -> Symbol:
        trace, sizes = self.trace, [None if each is None else open_lists.size_of(each) for each in (a, b)]
        if isinstance(same := given[0], OpenList) and same == given[-1] and address.serial < self.born:
            return dataclasses.replace(same, size=self.merge(sizes[0], sizes[1], "length"))
        joined = open_lists.able_to_hold(trace, address, int64(0), given)
        for side, contents in zip(self.sides, (a, b), strict=True):
            if isinstance(contents, OpenList) and contents.home in (self.owned or set()) - {address}:
                with self._on(side):  # as in `a, b = b, a`: save it before any of the copies
                    contents = open_lists.copy_to(trace, trace.new_address(), contents)
            if contents is not None:
                self.late_copies.append((side, functools.partial(open_lists.fill, trace, joined, contents)))
        return dataclasses.replace(joined, size=self.merge(sizes[0], sizes[1], "length"))

    def _is_rewritten(self, memory: Memory) -> bool:
        key = memory.local.type, self.trace.scope
        return any(self.trace.locals.get((address, *key)) is memory.local for address in self.owned or ())

    def _note_aliases(self) -> None:
        aliases = set()
        for place, side in enumerate(self.sides):
            before = storage.aliases_in(side.state or {})
            copies: dict[Address, list[Address]] = {}
            for pair, address in self.pairs.items():
                if (source := pair[place]) is not None:
                    copies.setdefault(source, []).append(address)
            for x, y in [*before, *((source, source) for source in copies)]:
                xs, ys = ([*copies.get(each, ()), *[each] * (each.serial < self.born)] for each in (x, y))
                aliases |= {(one, other) for one in xs for other in ys if one is not other}
        if aliases:
            self.joined[storage.ALIASES] = Known(frozenset(aliases))


def _split(symbol: Symbol, missing: Known) -> tuple[ir.Value, Symbol | None]:
    """Whether a symbol is other than `missing`, and what it is then."""
    if isinstance(symbol, Known) and symbol.value is missing.value:
        return FALSE, None
    if isinstance(symbol, Maybe) and symbol.missing == missing:
        return symbol.present, symbol.payload
    return TRUE, symbol
