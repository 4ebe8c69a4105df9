"""The accumulators of a Spread, which one thread runs from `begin` to `finish` into a private array."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.gpu.accumulators.primitives import define_primitives
from fanfold.devices.gpu.accumulators.rows import LeastRows
from fanfold.devices.gpu.accumulators.running import DEPOSIT_DIGITS, RunningSum
from fanfold.devices.gpu.codegen.sinks import Hardware, Sink, Site

_DEPOSITING = f"""
RARE void deposit_into(i64 *digits, u64 low, i64 high, i32 place) {{
    #pragma unroll 1
    for (i32 row = place / 32; row < place / 32 + {DEPOSIT_DIGITS}; ++row) {{
        const i64 digit = digits[row] + digit_of(low, high, place, row), carry = digit / ((i64)1 << 48);
        digits[row] = digit - carry * ((i64)1 << 48);
        if (carry) digits[row + 1] += carry * (1 << 16);
    }}
}}
"""


def inner_sink(accumulator: ir.Sum | ir.Least, total: str, hardware: Hardware) -> Sink:
    """`total` names the array, of i64, which it leaves as `ir.Spread` describes."""
    return _Sum(accumulator, total) if isinstance(accumulator, ir.Sum) else _Least(accumulator, total)


class _Sum(Sink):
    def __init__(self, accumulator: ir.Sum, total: str) -> None:
        self._sum, self._total = accumulator, total

    def begin(self, site: Site) -> None:
        code, type = site.code, self._sum.type
        self._running = RunningSum(code, type, self._sum.name, ir.FLOAT_LOW_DIGIT)
        if type.is_float:
            define_primitives(site)
            code.define(_DEPOSITING)
            code.define(f"""
RARE Running restart_into_{type}(i64 *digits, Running sum, u{type.bits} bits) {{
    deposit_into(digits, {self._running.contents("sum")});
    digits[{ir.FLOAT_DIGITS}] |= flag_of_{type}(bits);
    start_from_{type}(&sum, bits);
    return sum;
}}
""")
            code.line(f"for (i32 row = 0; row <= {ir.FLOAT_DIGITS}; ++row) {self._total}[row] = 0;")

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        self._running.add(values[0], f"restart_into_{self._sum.type}({self._total}")

    def finish(self, site: Site) -> None:
        arguments = self._running.contents()
        if self._sum.type.is_float:
            site.code.line(f"deposit_into({self._total}, {arguments});")
        else:
            for row in range(ir.INTEGER_DIGITS):
                site.code.line(f"{self._total}[{row}] = digit_of({arguments}, {row});")


class _Least(Sink):
    def __init__(self, accumulator: ir.Least, total: str) -> None:
        self._least, self._total = accumulator, total

    def begin(self, site: Site) -> None:
        self._rows = LeastRows(site.code, self._least.types, 1, self._least.name)

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        self._rows.insert(values)

    def finish(self, site: Site) -> None:
        words = [*self._rows.row(0), self._rows.filled]
        site.code.assign([f"{self._total}[{place}]" for place in range(len(words))], words)
