"""Adding to the int64 digits in which every exact sum ends up.

Integer adds commute, so the order of the atomics does not matter. A digit that wraps is put right by a carry
into the next word. In front of the digits, each group has a table in shared memory. The first digits that it
meets, among which hot ones will be, are summed there and reach global memory once, at the kernel's end.
"""

from __future__ import annotations

import numpy as np

from fanfold.devices.gpu.accumulators.storage import TOTALS, Layout, Words
from fanfold.devices.gpu.codegen.sinks import Sink, Site
from fanfold.partials.formats import Digits

CACHE = "tally_cache"
_ENTRY_BYTES = 12
_LEAST_ENTRIES, _MOST_ENTRIES = 16, 2048
_MOST_INLINED = 8  # adds

_ADDING = """
#define wrapped(old, amount, sum) ((((old) ^ (sum)) & ((amount) ^ (sum))) < 0)
#define carry_for(amount) ((amount) < 0 ? -((i64)1 << 32) : (i64)1 << 32)

DEVICE void add_to_digit(GLOBAL u64 *digit, i64 amount) {
    for (;; ++digit) {
        const i64 old = (i64)global_add_u64(digit, amount);
        if (!wrapped(old, amount, (i64)((u64)old + (u64)amount))) return;
        amount = carry_for(amount);
    }
}

// The cache is three arrays: each entry's place plus one, and the halves of its sum. Shared memory has
// native atomics for 32 bits only. The amount is below 2 ** 62.
CACHED_ADD void add_cached(GLOBAL u64 *totals, SHARED u32 *cache, u32 place, i64 amount, bool is_count) {
    u32 entry = (place * 0x9e3779b9u >> CACHE_SHIFT) * CACHE_COPIES + thread_index() % CACHE_COPIES;
    #pragma unroll 1
    for (u32 probe = 0; probe < CACHE_PROBES; ++probe, entry = (entry + CACHE_COPIES) % CACHE_ENTRIES) {
        u32 tag = peek_shared_u32(cache + entry);
        if (!tag) tag = shared_cas_u32(cache + entry, 0, place + 1);
        if (tag && tag != place + 1) continue;
        const u32 low = (u32)amount;
        const i32 high = (i32)(amount >> 32) + (shared_add_u32(cache + CACHE_ENTRIES + entry, low) > ~low);
        if (high) {
            const i32 old = (i32)shared_add_u32(cache + 2 * CACHE_ENTRIES + entry, high);
            if (!is_count && wrapped(old, high, (i32)((u32)old + (u32)high)))
                add_to_digit(totals + place + 1, carry_for(high));
        }
        return;
    }
    // A count cannot wrap, so its thread need not wait for the old value.
    if (is_count) global_add_u64(totals + place, amount);
    else add_to_digit(totals + place, amount);
}
"""

_EMPTYING = f"""
sync_group();
for (u32 entry = thread; entry < CACHE_ENTRIES; entry += THREADS) {{
    const u64 sum = (u64){CACHE}[2 * CACHE_ENTRIES + entry] << 32 | {CACHE}[CACHE_ENTRIES + entry];
    if (sum) add_to_digit({TOTALS} + {CACHE}[entry] - 1, (i64)sum);
}}
"""


class Cache(Sink):
    """`busy` is about how many digits the sums will use, and `adds` is how many places add by key."""

    def __init__(self, layout: Layout, warp: int, busy: int, adds: int) -> None:
        # With few keys, a digit has an entry for each of several lanes, or their atomics would queue.
        most = min(_MOST_ENTRIES, _power_below(max(layout.shared_bytes * 3 // 4 // _ENTRY_BYTES, 2)))
        buckets = min(max(4 * _power_below(busy), _LEAST_ENTRIES), most)
        self._buckets, self._copies = buckets, min(most // buckets, warp) if adds else 1
        self._probes = 8 if busy <= buckets else 2
        self._is_inlined = adds <= _MOST_INLINED
        layout.take_shared(_ENTRY_BYTES * self._buckets * self._copies)

    def begin(self, site: Site) -> None:
        entries = self._buckets * self._copies
        site.code.define(
            f"#define CACHE_ENTRIES {entries}u\n#define CACHE_COPIES {self._copies}u\n"
            f"#define CACHE_SHIFT {33 - self._buckets.bit_length()}\n#define CACHE_PROBES {self._probes}u\n"
            f"#define CACHED_ADD {'DEVICE' if self._is_inlined else 'RARE'}"
        )
        site.code.define(_ADDING)
        site.code.line(f"SHARED u32 *const {CACHE} = {site.shared('u32', 'cache', 3 * entries)};")
        site.code.line(
            f"for (u32 word = thread; word < 3 * CACHE_ENTRIES; word += THREADS) {CACHE}[word] = 0;"
        )
        site.code.line("sync_group();")

    def finish(self, site: Site) -> None:
        site.code.line(_EMPTYING)


def add(place: str, amount: str, *, is_count: bool = False) -> str:
    """A statement that adds to the digit at this place in the totals."""
    return f"add_cached({TOTALS}, {CACHE}, {place}, {amount}, {str(is_count).lower()});"


def trimmed(low: int, rows: Words, specials: Words) -> Digits:
    """Without the rows at either end that are all zeros."""
    rows = np.ascontiguousarray(rows)
    used = np.flatnonzero(rows.any(axis=1)).tolist() or [0, -1]
    return Digits(low + used[0], rows[used[0] : used[-1] + 1].astype(np.int64), specials.astype(np.uint8))


def _power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1
