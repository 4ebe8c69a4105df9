"""What is timed. Every contender has a function for each workload, named as its `task`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from examples import asian_option, european_option

SEED = 1
COPY_SHARE = 0.85  # of the copy bandwidth, which an exact sum should reach
_ARRAY_BYTES = 8 * 10**9  # CuPy uses CUB only below 2**31 elements
_BLOCK = 1 << 22


@dataclass(frozen=True)
class Workload:
    task: str
    arguments: tuple[Any, ...]
    count: int
    unit: str
    tolerance: float  # between any two contenders' answers, as a fraction
    target: str | None = None  # "copy" or "peers"


def array_bytes(capabilities, scale):
    return max(
        int(min(_ARRAY_BYTES, capabilities.memory_bytes // 16, capabilities.max_buffer_bytes) * scale), 4096
    )


def _numbers(dtype, size, seed=SEED):
    """Of both signs and many magnitudes, which an exact sum finds harder than uniform ones."""
    length = size // np.dtype(dtype).itemsize
    return np.resize(np.random.default_rng(seed).standard_normal(min(length, _BLOCK), dtype) + 1, length)


def _sum(task, dtype, target=None):
    def build(size, scale):
        numbers = _numbers(dtype, size)
        return Workload(task, (numbers,), numbers.nbytes, "GB", 1e-3 if dtype is np.float32 else 1e-9, target)

    return build


def _dot(size, scale):
    a, b = _numbers(np.float32, size // 2), _numbers(np.float32, size // 2, SEED + 1)
    return Workload("dot", (a, b), a.nbytes + b.nbytes, "GB", 1e-3)


def _monte_carlo(task, trials, variation, *terms):
    """`variation` bounds one trial's standard deviation, over its mean."""

    def build(size, scale):
        count = 1 << max(round(math.log2(trials * scale)), 9)
        return Workload(
            task, (count, *terms), count, "G trials", 1e-4 + 6 * variation / math.sqrt(count), "peers"
        )

    return build


WORKLOADS = {
    "sum-f32": _sum("total", np.float32, "copy"),
    "sum-f64": _sum("total", np.float64, "copy"),
    "dot-f32": _dot,
    "sum-from-host": _sum("total_from_host", np.float32),
    "pi": _monte_carlo("pi", 2**33, 0.6),
    "european": _monte_carlo("european", 2**32, 2.5, european_option.OPTION),
    "asian": _monte_carlo("asian", 2**27, 1.5, asian_option.OPTION),
}


def log_return(terms):
    """The mean and the standard deviation of one step's."""
    years = terms["years"] / terms.get("steps", 1)
    return (terms["rate"] - terms["volatility"] ** 2 / 2) * years, terms["volatility"] * math.sqrt(years)


def discount(terms):
    return math.exp(-terms["rate"] * terms["years"])
