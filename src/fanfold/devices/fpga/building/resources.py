"""What a design uses of the chip, and what to say when that is too much."""

from __future__ import annotations

import linecache
import os
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fanfold.devices.fpga import chip
from fanfold.devices.fpga.building.ulx3s import PART
from fanfold.devices.fpga.design import Design
from fanfold.errors import DeviceError

_SHOWN_LINES = 3


class Resources(NamedTuple):
    luts: int
    flip_flops: int
    dsps: int
    rams: int

    @staticmethod
    def of_cells(cells: Mapping[str, int]) -> Resources:
        """Of a netlist. A carry cell takes the places of two LUTs, and a LUT RAM those of six."""
        count = Counter(cells)
        luts = count["LUT4"] + 2 * count["CCU2C"] + 6 * count["TRELLIS_DPR16X4"]
        return Resources(luts, count["TRELLIS_FF"], count["MULT18X18D"], count["DP16KD"] + count["PDPW16KD"])

    def plus(self, other: Resources, times: int = 1) -> Resources:
        return Resources(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))

    def within(self, limit: Resources) -> bool:
        return all(used <= most for used, most in zip(self, limit, strict=True))


CHIP = Resources(chip.LUTS, chip.LUTS, chip.MULTIPLIERS, chip.RAMS)
# Logic beyond this is more than the placer and router can cope with.
PLACEABLE = CHIP._replace(luts=CHIP.luts * 4 // 5, flip_flops=CHIP.flip_flops * 4 // 5)
NAMES = {"luts": "LUTs", "flip_flops": "flip-flops", "dsps": "DSPs", "rams": "block RAMs"}


def does_not_fit(design: Design, cores: int, used: Resources, most: int = 0) -> DeviceError:
    """`most` is how many cores would fit."""
    field, need, have = max(zip(used._fields, used, CHIP, strict=True), key=lambda row: row[1] / row[2])
    subject = "one core does" if cores == 1 else f"{cores} cores do"
    need_text = f"{'it needs' if cores == 1 else 'they need'} {need:,} {NAMES[field]}"
    limit = (
        f"and the chip has {have:,}" if need > have else f"of the chip's {have:,}, which is too many to route"
    )
    lines = [f"{subject} not fit the {PART}: {need_text}, {limit}."]

    estimate = {"dsps": "dsps", "rams": "ram_bits"}.get(field, "luts")
    shares: Counter[tuple[str, int] | None] = Counter()
    for location, cost in design.blueprint.costs().items():
        shares[(location.file, location.line) if location else None] += getattr(cost, estimate)
    heaviest = [(place, share) for place, share in shares.most_common() if place and share][:_SHOWN_LINES]
    if heaviest:
        lines.append("These lines use the most of them, by estimate:")
    for (file, line), share in heaviest:
        source = linecache.getline(file, line).strip()
        lines.append(f"  {share / shares.total():4.0%}  {os.path.basename(file)}:{line}  {source}".rstrip())
    lines.append(f"There is room for about {most}." if 0 < most < cores else _ADVICE[estimate])
    return DeviceError("\n".join(lines))


_ADVICE = {
    "luts": "Use float32 and narrow integer types, or a loop in place of repeated code.",
    "dsps": 'Use float32, narrow integer types, and a generator other than "philox".',
    "ram_bits": "Use smaller arrays, narrower element types, or fewer keys.",
}
