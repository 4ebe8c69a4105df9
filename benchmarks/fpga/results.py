"""The reports that builds have left in a folder, as rows of the table."""

import json
from dataclasses import dataclass

from benchmarks.tables import print_heading, print_row
from fanfold.devices.fpga.design import design_for

TARGET_MHZ = 80
TARGET_RATIO = 2
RC4_CORES, RC4_CYCLES = 32, 1100


@dataclass(frozen=True)
class Row:
    cores: int
    mhz: float
    routed: bool  # if not, the cores are from synthesis, and the clock is that of the largest routed design
    used: dict[str, int]
    records_per_cycle: float
    latency: float

    @property
    def rate(self):
        return self.mhz * 1e6 * self.records_per_cycle


def rows_of(folder):
    """One job's, in order of cores. An estimate is left out once as many cores have been routed."""
    reports = sorted(_reports(folder), key=lambda report: (report["cores"], report["most_mhz"] is None))
    rows = []
    for report in reports:
        routed = report["most_mhz"] is not None
        if (routed and not rows) or (rows and report["cores"] > rows[-1].cores):
            mhz = report["most_mhz"] if routed else rows[-1].mhz
            rate, latency = report["records_per_cycle"], report["throughput"]["latency"]
            rows.append(Row(report["cores"], mhz, routed, report["used"], rate, latency))
    return rows


def is_stale(benchmark, folder):
    """Whether the compiler now makes other hardware than was measured."""
    identity = design_for(benchmark.plan()).identity_text
    return any(report["identity"] != identity for report in _reports(folder))


def _reports(folder):
    return [json.loads(path.read_text()) for path in folder.glob("*/*.json")]


def print_table(benchmarks, results):
    print_heading(
        *("Job", "Cores", "MHz", "LUTs", "DSPs", "RAMs", "A core a cycle", "Millions a second"),
        *("The paper's cores x MHz", "Ours over the paper's"),
    )
    for name, rows in results.items():
        benchmark = benchmarks[name]
        for row in rows:
            cores = max(benchmark.paper) if row is rows[-1] else row.cores
            mhz, per_core = (
                benchmark.paper.get(cores),
                row.records_per_cycle / row.cores * benchmark.units_per_record,
            )
            millions = row.rate * benchmark.units_per_record / 1e6
            print_row(
                benchmark.title,
                row.cores if row.routed else f"{row.cores} (estimate)",
                f"{row.mhz:.0f}" if row.routed else f"({row.mhz:.0f})",
                *(f"{row.used[resource]:,}" for resource in ("luts", "dsps", "rams")),
                f"{per_core:.2f}" if per_core > 0.1 else f"1/{1 / per_core:.0f}",
                f"{millions:,.0f} {benchmark.unit}"
                if millions >= 100
                else f"{millions:#.3g} {benchmark.unit}",
                f"{cores} x {mhz}" if mhz else "",
                f"{row.cores * row.mhz / (cores * mhz):.1f}x" if mhz else "",
            )


def missed_targets(name, benchmark, rows):
    last, cores = rows[-1], max(benchmark.paper)
    cycles = last.cores / (last.records_per_cycle * benchmark.units_per_record)
    if (slowest := min(row.mhz for row in rows)) < TARGET_MHZ:
        yield f"{slowest:.1f} MHz, not {TARGET_MHZ}"
    if (ratio := last.cores * last.mhz / (cores * benchmark.paper[cores])) < TARGET_RATIO:
        yield f"{ratio:.2f} times the paper's cores times clock, not {TARGET_RATIO}"
    if name == "rc4" and last.cores < RC4_CORES:
        yield f"{last.cores} cores, not {RC4_CORES}"
    if round(cycles, 1) > (most := RC4_CYCLES if name == "rc4" else 1):
        yield f"{cycles:.1f} cycles for each of the {benchmark.unit}, not {most}"
