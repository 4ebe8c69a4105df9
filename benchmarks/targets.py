"""The project's speed targets, judged against measured rates."""

from dataclasses import dataclass

from benchmarks import memory
from benchmarks.timing import BLAS, FANFOLD, NUMBA, C

# On one core with AVX-512. Other processors are held to half.
TIMES_FASTER_THAN_C = {"european-f32": 15, "asian": 10, "nbody": 8, "pi": 4, "pi-philox": 4, "mandelbrot": 4}
SHARE_OF_BLAS = 0.85
TWO_THREAD_GAIN = 1.8
COMPUTE_BOUND = ("random-dot", "pi", "european-f32", "european-f64", "asian", "rc4", "nbody", "mandelbrot")
MEMORY_GROWTH_MIB = 4  # room for the allocator, and for threads that only the longer run starts


@dataclass(frozen=True)
class Verdict:
    subject: str
    wanted: str
    measured: str
    met: bool


def speed_verdicts(name, rates, has_avx512):
    """`rates` holds one workload's rates, by thread count and contender."""

    def least_ratio(peer):
        return min(rate[FANFOLD] / rate[peer] for rate in rates.values())

    def at_least(what, wanted, measured, note=""):
        return Verdict(f"{name}: {what}", f"{wanted:g}x", f"{measured:.2f}x{note}", measured >= wanted)

    for peer, wanted in ((C, 1), (NUMBA, 1), (BLAS, SHARE_OF_BLAS)):
        if all(peer in rate for rate in rates.values()):
            yield at_least(f"against {peer}", wanted, least_ratio(peer))
    if name in TIMES_FASTER_THAN_C and 1 in rates:
        wanted = TIMES_FASTER_THAN_C[name] / (1 if has_avx512 else 2)
        yield at_least("against C on one core", wanted, rates[1][FANFOLD] / rates[1][C])
    if name in COMPUTE_BOUND and 1 in rates and 2 in rates:
        gain = {who: rates[2][who] / rates[1][who] for who in (FANFOLD, C)}
        # C's gain shows what the machine allows: two threads of one core cannot reach the target.
        yield at_least("two threads against one", TWO_THREAD_GAIN, gain[FANFOLD], f" (C: {gain[C]:.2f}x)")


def memory_verdict(name):
    growth = memory.growth(name)
    subject = f"{name}: peak memory added by {memory.MANY // memory.FEW} times the records"
    return Verdict(subject, f"under {MEMORY_GROWTH_MIB} MiB", f"{growth:.1f} MiB", growth < MEMORY_GROWTH_MIB)


def data_verdict(name, rates):
    """`rates` holds a job's rates, by thread count and contender."""
    ratio = min(rate[FANFOLD] / max(rate[who] for who in rate if who != FANFOLD) for rate in rates.values())
    return Verdict(f"{name}: against the fastest peer", "1x", f"{ratio:.2f}x", ratio >= 1)


def growth_verdicts(time_ratio, added_mib):
    subject = "billion-rows, with ten times the input"
    yield Verdict(f"{subject}: time", "at most 11x", f"{time_ratio:.1f}x", time_ratio <= 11)
    wanted, met = f"under {MEMORY_GROWTH_MIB} MiB", added_mib < MEMORY_GROWTH_MIB
    yield Verdict(f"{subject}: peak memory added", wanted, f"{added_mib:.1f} MiB", met)


def budget_verdict(peak, seconds):
    subject = "keys that need four times the memory budget: peak against the budget"
    return Verdict(subject, "at most 1.5x", f"{peak:.2f}x, in {seconds:.0f} s", peak <= 1.5)
