"""Gates, adders and comparators on words. Constant bits fold, and nothing is built twice."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fanfold.devices.fpga.pipeline.netlist import (
    ONE,
    ZERO,
    Kind,
    Net,
    Netlist,
    Word,
    constant_word,
    number_of,
    resized,
    trimmed,
    unsigned_bounds,
)


class Logic(Netlist):
    def __init__(self) -> None:
        super().__init__()
        self._gates: dict[tuple[object, ...], Net] = {}
        self._words: dict[tuple[object, ...], Word] = {}
        self._inverses: dict[Net, Net] = {ZERO: ONE, ONE: ZERO}

    def invert(self, word: Word) -> Word:
        if new := tuple(dict.fromkeys(net for net in word if net not in self._inverses)):
            inverses = self.cell(Kind.NOT, (new,), len(new)).outputs
            self._inverses.update(zip(new + inverses, inverses + new, strict=True))
        return tuple(self._inverses[net] for net in word)

    def bitwise(self, kind: Kind, a: Word, b: Word) -> Word:
        columns = [(x, y) if x < y else (y, x) for x, y in zip(a, b, strict=True)]
        if kind is Kind.XOR:
            self.invert(tuple(y for x, y in columns if x == ONE))
        return self._columns(kind, (), columns, [self._decided(kind, x, y) for x, y in columns])

    def _decided(self, kind: Kind, low: Net, high: Net) -> Net | None:
        if low == high:
            return ZERO if kind is Kind.XOR else low
        if low == ZERO:
            return ZERO if kind is Kind.AND else high
        if low == ONE:
            return self._inverses[high] if kind is Kind.XOR else high if kind is Kind.AND else ONE
        if self._inverses.get(low) == high:
            return ZERO if kind is Kind.AND else ONE
        return None

    def mux(self, chooser: Net, a: Word, b: Word) -> Word:
        """`a` if the chooser is 1, else `b`."""
        if chooser <= ONE or a == b:
            return a if chooser else b
        columns = list(zip(a, b, strict=True))
        decided = [x if x == y else chooser if (x, y) == (ONE, ZERO) else None for x, y in columns]
        return self._columns(Kind.MUX, ((chooser,),), columns, decided)

    def _columns(
        self, kind: Kind, common: tuple[Word, ...], columns: list[tuple[Net, Net]], decided: list[Net | None]
    ) -> Word:
        """One cell for all the columns that are neither decided nor built already."""
        gates, tag = self._gates, (kind.value, common)
        undecided = (column for column, net in zip(columns, decided, strict=True) if net is None)
        if new := [column for column in dict.fromkeys(undecided) if (tag, column) not in gates]:
            outputs = self.cell(kind, (*common, *zip(*new, strict=True)), len(new)).outputs
            gates.update(((tag, column), net) for column, net in zip(new, outputs, strict=True))
        pairs = zip(columns, decided, strict=True)
        return tuple(gates[tag, column] if net is None else net for column, net in pairs)

    def negate(self, net: Net) -> Net:
        return self.invert((net,))[0]

    def both(self, a: Net, b: Net) -> Net:
        return self.bitwise(Kind.AND, (a,), (b,))[0]

    def either(self, a: Net, b: Net) -> Net:
        return self.bitwise(Kind.OR, (a,), (b,))[0]

    def any(self, nets: Iterable[Net]) -> Net:
        word = tuple(nets)
        if len(word) == 2:
            return self.either(*word)
        return self.negate(self.equal(word, (ZERO,) * len(word)))

    def once(self, kind: Kind, inputs: tuple[Word, ...], width: int) -> Word:
        key = kind, inputs
        if key not in self._words:
            self._words[key] = self.cell(kind, inputs, width).outputs
        return self._words[key]

    def add(self, a: Word, b: Word) -> Word:
        return self._carry_chain(Kind.ADD, *sorted((a, b)))

    def subtract(self, a: Word, b: Word) -> Word:
        return self._carry_chain(Kind.SUB, a, b)

    def _carry_chain(self, kind: Kind, a: Word, b: Word) -> Word:
        """Wraps at the words' width. The chain covers only the columns that a carry can touch."""
        width, adds = len(a), kind is Kind.ADD
        if (x := number_of(a)) is not None and (y := number_of(b)) is not None:
            return constant_word(x + y if adds else x - y, width)
        low = 0
        while low < width and (b[low] == ZERO or (adds and a[low] == ZERO)):
            low += 1
        passed = tuple(map(max, a[:low], b[:low]))
        if low == width:
            return passed
        natural = adds and a[-1] == b[-1] == ZERO
        high = min(width, low + max(len(trimmed(a[low:])), len(trimmed(b[low:]))) + (not natural))
        total = self.once(kind, (a[low:high], b[low:high]), high - low)
        return resized(passed + total, width, signed=not natural)

    def equal(self, a: Word, b: Word) -> Net:
        columns = dict.fromkeys((min(pair), max(pair)) for pair in zip(a, b, strict=True))
        columns = {(x, y): None for x, y in columns if x != y}
        if not columns or (ZERO, ONE) in columns:
            return ZERO if columns else ONE
        a, b = zip(*columns, strict=True)
        if len(columns) == 1:
            return self.negate(self.bitwise(Kind.XOR, a, b)[0])
        return self.once(Kind.EQUAL, (a, b), 1)[0]

    def less(self, a: Word, b: Word, *, signed: bool) -> Net:
        if signed:
            if not any(b):
                return a[-1]
            width = max(len(trimmed(a)), len(trimmed(b)))
            # Swapping the signs turns signed order into unsigned.
            a, b = (*a[: width - 1], b[-1]), (*b[: width - 1], a[-1])
        (a_least, a_most), (b_least, b_most) = unsigned_bounds(a), unsigned_bounds(b)
        if a == b or a_most < b_least or a_least >= b_most:
            return ONE if a_most < b_least else ZERO
        columns = [(x, y) for x, y in zip(a, b, strict=True) if x != y]
        while columns and (columns[0][0] == ONE or columns[0][1] == ZERO):
            del columns[0]
        if not columns:
            return ZERO
        a, b = zip(*columns, strict=True)
        if number_of(b) == 1:
            return self.negate(self.any(a))
        return self.any(b) if not any(a) else self.once(Kind.LESS, (a, b), 1)[0]

    def shift(self, word: Word, amount: Word, *, left: bool, fill: Net = ZERO) -> Word:
        width = len(word)
        for place, chooser in enumerate(amount[: (width - 1).bit_length()]):
            padding = (fill,) * (1 << place)
            word = self.mux(chooser, (padding + word)[:width] if left else (word + padding)[-width:], word)
        return word

    def choose(self, choices: Iterable[tuple[Net, Word]]) -> Word:
        """The word whose net is 1, of which there is at most one. The first's net is not read."""
        groups: dict[Word, list[Net]] = {}
        for net, word in choices:
            groups.setdefault(self.settled(word), []).append(net)
        level = list(groups.items())
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            merged = [(self.mux(self.any(nets), b, a), [*others, *nets]) for (a, others), (b, nets) in pairs]
            level = merged + level[2 * len(merged) :]
        return level[0][0]

    def pick(self, index: Word, words: Sequence[Word]) -> Word:
        """words[index], or any of them if the index is past the end."""
        for chooser in index[: (len(words) - 1).bit_length()]:
            pairs = [words[start : start + 2] for start in range(0, len(words), 2)]
            words = [self.mux(chooser, pair[-1], pair[0]) for pair in pairs]
        return words[0]
