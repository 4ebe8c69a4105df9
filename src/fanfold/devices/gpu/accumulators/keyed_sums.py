"""Sums by key. Each value is added as one or two digits, through the group's cache.

A key's digits lie together. For floats there could be 70, so a large table has only the rows that have been
needed: a value outside those has the launch tried again with more.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators import digits
from fanfold.devices.gpu.accumulators.floats import FORMATS, RAISE_FLAG
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.storage import SCRATCH, TOTALS, WORD, Layout, Storage, Words
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.partials.formats import Digits
from fanfold.partials.merging import merge_digits

_FULL_TABLE_WORDS = 1 << 17  # up to this, a table has every row from the start


class KeyedIntegers(Member):
    """Amounts have 32 bits, so a key's last digit takes a carry at most once in 2 ** 31 adds."""

    def __init__(self, total: ir.Sum, layout: Layout) -> None:
        self._total, self.table = total, layout.region(lasts=True)
        self.words = 1 if total.type is Type.BOOL else 2 + (total.type.bits == 64)

    def begin(self, site: Site) -> None:
        self._first = self.table.start.load(site, "u32", self._total.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        code, type, (value,) = site.code, self._total.type, values
        amounts = [f"(i64){value}"]
        if type is Type.I64:  # the low half is signed, so that a small negative number has no high half
            amounts = [f"(i64)(i32){value}", f"({value} >> 32) + ((i32){value} < 0)"]
        elif type is Type.U64:
            amounts = [f"(i64)(u32){value}", f"(i64)({value} >> 32)"]
        cell = code.let("u32", "cell", f"{self._first} + (u32){key} * {self.words}")
        for row, amount in enumerate(amounts):
            name = code.let("i64", "amount", amount)
            code.line(f"if ({name}) {digits.add(f'{cell} + {row}', name, is_count=type is Type.BOOL)}")

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _IntegersTally(self, storage)


class _IntegersTally(MemberTally):
    def __init__(self, member: KeyedIntegers, storage: Storage) -> None:
        self._member, self._storage = member, storage
        self.key_bytes = WORD * member.words

    def renew(self, keys: int) -> None:
        self._storage.renew(self._member.table, keys * self._member.words)

    def take(self, live: Live | None) -> Digits:
        cells = self._storage.read(self._member.table).reshape(-1, self._member.words)
        cells = live.of(cells) if live else cells
        return digits.trimmed(0, cells.T, np.zeros(len(cells), np.uint64))


class KeyedFloats(Member):
    """A key's words are its flags, then `rows` in which a value may start, then those that it may reach."""

    def __init__(self, total: ir.Sum, layout: Layout, is_owned: bool) -> None:
        self._total, self.format = total, FORMATS[total.type]
        self.table, self.first_row, self.rows = layout.region(lasts=True), layout.setting(), layout.setting()
        self.extra_words = 3 + (total.type is Type.F64)  # with two for carries
        self.may_run_out = is_owned or (total.keys or 0) * self.format.digits > _FULL_TABLE_WORDS
        # The highest row that was missed plus one, and the lowest counted down from `format.digits`.
        self.missed = layout.status(2) if self.may_run_out else 0

    def begin(self, site: Site) -> None:
        self.format.define(site.code)
        site.code.define(RAISE_FLAG)
        self._first = self.table.start.load(site, "u32", self._total.name)
        self._window = "0", str(self.format.digits)
        if self.may_run_out:
            self._window = self.first_row.load(site, "u32", "first_row"), self.rows.load(site, "u32", "rows")

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        code, format, type, (first_row, rows) = site.code, self.format, self._total.type, self._window
        bits = code.let(f"u{type.bits}", "bits", f"bits_of_{type}({values[0]})")
        field = code.let("i32", "field", f"field_of_{type}({bits})")
        cell = code.let("u32", "cell", f"{self._first} + (u32){key} * ({rows} + {self.extra_words})")
        with code.block(f"if ({field} == {format.special_field:#x})"):
            code.line(f"raise_flag({TOTALS} + {cell}, flag_of_{type}({bits}));")
        with code.block(f"else if ({bits} << 1)"):
            place = code.let(
                "u32", "place", f"max({field}, 1) + {format.place_of_field_zero(format.low_digit)}"
            )
            row = code.let("u32", "row", f"{place} / 32 - {first_row}")
            if self.may_run_out:
                with code.block(f"if ({row} >= {rows})"):
                    for word, reach in enumerate((f"{place} / 32 + 1", f"{format.digits} - {place} / 32")):
                        status = f"{SCRATCH} + {self.missed + word}"
                        code.line(f"if (peek({status}) < {reach}) global_max_u64({status}, {reach});")
                    site.out_of_room()
            with code.block("else" if self.may_run_out else ""):
                mantissa = code.let("i64", "mantissa", f"mantissa_of_{type}({bits}, {field} != 0)")
                shifted = f"(u64){mantissa} << {place} % 32"
                if type is Type.F32:
                    code.line(digits.add(f"{cell} + 1 + {row}", f"(i64)({shifted})"))
                else:
                    low = code.let("u32", "low", f"(u32)({shifted})")
                    code.line(f"if ({low}) {digits.add(f'{cell} + 1 + {row}', low)}")
                    code.line(digits.add(f"{cell} + 2 + {row}", f"{mantissa} >> (32 - {place} % 32)"))

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _FloatsTally(self, storage)


class _FloatsTally(MemberTally):
    def __init__(self, member: KeyedFloats, storage: Storage) -> None:
        self._member, self._storage = member, storage
        self._window = range(0 if member.may_run_out else member.format.digits)
        self._keys = 0
        self._earlier: list[Digits] = []  # what was in narrower tables

    def renew(self, keys: int) -> None:
        self._keys, self._earlier = keys, []
        self._lay_out()

    def _lay_out(self) -> None:
        member, storage = self._member, self._storage
        self.key_bytes = WORD * (len(self._window) + member.extra_words)
        storage.set(member.first_row, self._window.start)
        storage.set(member.rows, len(self._window))
        storage.renew(member.table, self._keys * self.key_bytes // WORD)

    def make_room(self, status: Words, force: bool) -> bool:
        member, window = self._member, self._window
        if not member.may_run_out or not status[member.missed]:
            return False
        top, bottom = status[member.missed : member.missed + 2].tolist()
        start = member.format.digits - bottom - 1  # with one to spare, as smaller values are sure to come
        self._earlier = [self.take(None)]
        self._window = range(max(min(start, window.start if window else start), 0), max(top, window.stop))
        self._lay_out()
        return True

    def take(self, live: Live | None) -> Digits:
        cells = self._storage.read(self._member.table).reshape(self._keys, -1)
        cells = live.of(cells) if live else cells
        part = digits.trimmed(self._member.format.low_digit + self._window.start, cells.T[1:], cells[:, 0])
        earlier = [each for each in self._earlier if len(each.digits) or each.specials.any()]
        if live:
            earlier = [Digits(each.low, live.of(each.digits.T).T, live.of(each.specials)) for each in earlier]
        return merge_digits([*earlier, part], len(cells)) if earlier else part
