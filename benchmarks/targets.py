"""The project's targets, judged against measured figures. A job counts at its worst thread count."""

import math
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks import latency
from benchmarks.peers import BOOST, DUCKDB, FAST_C, NUMBA, NUMPY, POLARS, STRINGZILLA, C
from benchmarks.timing import FANFOLD
from benchmarks.workloads import COMPUTE, KEYS, MEMORY, SHAPES, TEXT, WORKLOADS

# Pi is judged with "threefry13", and shown with the default generator too.
COMPUTE_JOBS = [name for name, entry in WORKLOADS.items() if entry.group == COMPUTE and name != "pi"]
MOST_SECONDS = {
    latency.IMPORT: 50e-3,
    latency.COLD: 300e-3,
    latency.CACHED: 30e-3,
    latency.WARM_JOB: 10e-6,
    latency.WARM_MAPREDUCE: 30e-6,
}
# On one core with AVX-512. Other processors are held to half.
TIMES_PLAIN_C = {"european-f32": 15, "asian": 10, "nbody": 8, "pi": 4, "mandelbrot": 4}
TWO_THREAD_GAIN = 1.8
MEMORY_GROWTH_MIB = 4  # room for the allocator, and for threads that only the longer run starts


@dataclass(frozen=True)
class Verdict:
    subject: str
    wanted: str
    measured: str
    met: bool


def verdicts(results):
    """Of the targets that these results bear on."""
    judged = [*_against_peers(results), *_latencies(results), *_against_plain_c(results), *_memory(results)]
    return [verdict for verdict in judged if verdict]


def _against_peers(results):
    def against(jobs, *libraries):
        return _worst(jobs, lambda timing: timing.ratio(*libraries))

    compute = {name: timings for name, timings in results.jobs().items() if name in COMPUTE_JOBS}
    memory, keys, text = results.jobs(MEMORY), results.jobs(KEYS), results.jobs(TEXT)
    few_patterns = {name: text.pop(name) for name in text.keys() & {"search-10"}}
    yield _each("Compute-bound jobs, against the fastest peer", 1, against(compute))
    if len(compute) == len(COMPUTE_JOBS):
        by_threads = zip(*(timings.values() for timings in compute.values()), strict=True)
        mean = min(geometric_mean(timing.ratio() for timing in timings) for timings in by_threads)
        yield Verdict("The geometric mean of those", "2x", times(mean), mean >= 2)
    yield _each("Memory-bound jobs, against the fastest peer", 0.95, against(memory))
    yield _each(
        "Memory-bound jobs, against the read bandwidth", 0.9, _worst(memory, lambda timing: timing.share)
    )
    yield _each("Keyed jobs, against DuckDB and Polars", 3, against(keys, DUCKDB, POLARS))
    yield _each("Keyed jobs, against NumPy and boost-histogram", 1, against(keys, NUMPY, BOOST))
    yield _each("Keyed jobs, against the inexact C loop", 0.6, against(keys, C, FAST_C))
    yield _each("Word count, One Billion Rows and 1,000 patterns, against the fastest peer", 3, against(text))
    yield _each("10 patterns, against StringZilla", 1, against(few_patterns, STRINGZILLA))
    yield _each("Jobs of other shapes, against Numba", 1, against(results.jobs(SHAPES), NUMBA))


def _worst(jobs, figure):
    """Each job's lowest figure over the thread counts, if it has that figure."""
    figures = {name: [figure(timing) for timing in timings.values()] for name, timings in jobs.items()}
    return {name: min(each) for name, each in figures.items() if None not in each}


def _each(subject, wanted, ratios):
    """Met if every job reaches it. Names those that do not."""
    if not ratios:
        return None
    low, high = min(ratios.values()), max(ratios.values())
    measured = times(low) if len(ratios) == 1 else f"{times(low)} to {times(high)}"
    short = [f"{WORKLOADS[name].title} ({times(ratio)})" for name, ratio in ratios.items() if ratio < wanted]
    if short and len(ratios) > 1:
        measured += f". {len(short)} of {len(ratios)} short: {'; '.join(short)}"
    return Verdict(subject, f"{wanted:g}x", measured, not short)


def _latencies(results):
    for step, seconds in (results.figures("latency") or {}).items():
        ours, most = seconds[FANFOLD], MOST_SECONDS[step]
        yield Verdict(step, duration(most), duration(ours), ours <= most)


def times(ratio):
    """Rounded down, so that a miss never reads as its target."""
    return f"{math.floor(round(ratio * 100, 6)) / 100:.2f}x"


def duration(seconds):
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def _against_plain_c(results):
    jobs = results.jobs(COMPUTE)
    for name, multiple in TIMES_PLAIN_C.items():
        if 1 in jobs.get(name, ()):
            wanted = multiple if results.machine["has AVX-512"] else multiple / 2
            subject = f"{WORKLOADS[name].title}, against {C} on one core"
            yield _each(subject, wanted, {name: jobs[name][1].ratio(C)})
    gains = {name: each[2].rate / each[1].rate for name, each in jobs.items() if {1, 2} <= each.keys()}
    yield _each("Compute-bound jobs, two threads against one", TWO_THREAD_GAIN, gains)


def _memory(results):
    if not (figures := results.figures("memory")):
        return
    added, slowdown, share = (
        max(figures["added MiB"].values()),
        figures["tenfold time"],
        figures["share of budget"],
    )
    subject = f"Peak memory added by 10 to 32 times the records, the most of {len(figures['added MiB'])} jobs"
    yield Verdict(subject, f"under {MEMORY_GROWTH_MIB} MiB", f"{added:.1f} MiB", added < MEMORY_GROWTH_MIB)
    yield Verdict(
        "One Billion Rows: the time for ten times the input",
        "at most 11x",
        f"{slowdown:.1f}x",
        slowdown <= 11,
    )
    subject = "Keys that need four times the memory budget: the peak against the budget"
    yield Verdict(subject, "at most 1.5x", f"{share:.2f}x, in {figures['spill seconds']:.0f} s", share <= 1.5)
