"""Unkeyed sums: registers, then the warp's shuffles, then the group's cache, and only then global atomics."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.compiler import ir
from fanfold.devices.gpu.accumulators import digits
from fanfold.devices.gpu.accumulators.digits import CACHE
from fanfold.devices.gpu.accumulators.floats import FORMATS, RAISE_FLAG
from fanfold.devices.gpu.accumulators.members import Host, Live, Member, MemberTally
from fanfold.devices.gpu.accumulators.running import DEPOSIT_DIGITS, RunningSum
from fanfold.devices.gpu.accumulators.storage import TOTALS, Layout, Storage
from fanfold.devices.gpu.codegen.sinks import Site
from fanfold.partials.formats import Digits

_DEPOSITING = f"""
RARE void deposit(GLOBAL u64 *totals, SHARED u32 *cache, u32 first, u64 low, i64 high, i32 place) {{
    #pragma unroll 1
    for (i32 row = place / 32; row < place / 32 + {DEPOSIT_DIGITS}; ++row) {{
        const i64 amount = digit_of(low, high, place, row);
        if (amount) add_cached(totals, cache, first + row, amount, false);
    }}
}}
"""

_DEPOSITING_TOGETHER = f"""
// For a whole warp, whose windows may differ.
RARE void deposit_warp(GLOBAL u64 *totals, SHARED u32 *cache, u32 first, u64 low, i64 high, i32 place) {{
    const bool is_zero = !low && !high;
    i32 row = is_zero ? 0xffff : place / 32, end = is_zero ? 0 : place / 32 + {DEPOSIT_DIGITS};
    for (u32 lanes = WARP / 2; lanes; lanes /= 2) {{
        row = min(row, shuffle_xor(row, lanes));
        end = max(end, shuffle_xor(end, lanes));
    }}
    for (; row < end; ++row) {{
        i64 amount = digit_of(low, high, place, row);
        for (u32 lanes = WARP / 2; lanes; lanes /= 2) amount += shuffle_xor(amount, lanes);
        if (amount && lane_index() == 0) add_cached(totals, cache, first + row, amount, false);
    }}
}}
"""


class WholeSum(Member):
    """Its words are the flags, then the digits."""

    def __init__(self, total: ir.Sum, layout: Layout) -> None:
        self._total, format = total, FORMATS.get(total.type)
        self.low, self.rows = (format.low_digit, format.digits) if format else (0, DEPOSIT_DIGITS)
        self.place = layout.fixed(1 + self.rows)
        self._target = f"{TOTALS}, {CACHE}, {self.place + 1}"

    def begin(self, site: Site) -> None:
        self._running = RunningSum(site.code, self._total.type, self._total.name, self.low)
        if (type := self._total.type).is_float:
            site.code.define(RAISE_FLAG)
            site.code.define(_DEPOSITING)
            site.code.define(f"""
RARE Running restart_{type}(
    GLOBAL u64 *totals, SHARED u32 *cache, u32 first, Running sum, u{type.bits} bits) {{
    deposit(totals, cache, first, {self._running.contents("sum")});
    raise_flag(totals + first - 1, flag_of_{type}(bits));
    start_from_{type}(&sum, bits);
    return sum;
}}
""")

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        self._running.add(values[0], f"restart_{self._total.type}({self._target}")

    def finish(self, site: Site) -> None:
        has_warps = site.hardware.dialect.warp > 1
        site.code.define(_DEPOSITING_TOGETHER if has_warps else _DEPOSITING)
        site.code.line(f"deposit{'_warp' * has_warps}({self._target}, {self._running.contents()});")

    def open(self, host: Host, storage: Storage) -> MemberTally:
        return _Tally(self, storage)


class _Tally(MemberTally):
    def __init__(self, member: WholeSum, storage: Storage) -> None:
        self._member, self._storage = member, storage

    def take(self, live: Live | None) -> Digits:
        words = self._storage.read_fixed(self._member.place, 1 + self._member.rows)
        return digits.trimmed(self._member.low, words[1:, None], words[:1])
