"""Each job, with the peers that compute the same thing from the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.workloads import arrays, compute, keys, shapes, text
from benchmarks.workloads.workload import Workload

COMPUTE, MEMORY, KEYS, TEXT, SHAPES, OTHERS = GROUPS = (
    "Compute-bound",
    "Memory-bound",
    "Keyed",
    "Text",
    "Other shapes",
    "More examples",
)


@dataclass(frozen=True)
class Entry:
    group: str
    title: str
    builder: Callable[..., Workload]  # takes the size, and a folder if it writes files
    size: int
    writes_files: bool = False


def _in_both_precisions(name, builder, f32_size):
    return {
        f"{name}-f32": Entry(MEMORY, f"{name.title()}, f32", partial(builder, np.float32), f32_size),
        f"{name}-f64": Entry(MEMORY, f"{name.title()}, f64", partial(builder, np.float64), f32_size // 2),
    }


WORKLOADS = {
    "pi": Entry(COMPUTE, "Pi", partial(compute.pi_hits, "threefry"), 2**24),
    "pi-threefry13": Entry(COMPUTE, "Pi, threefry13", partial(compute.pi_hits, "threefry13"), 2**24),
    "european-f32": Entry(COMPUTE, "European option, f32", partial(compute.european, np.float32), 2**23),
    "european-f64": Entry(COMPUTE, "European option, f64", partial(compute.european, np.float64), 2**22),
    "asian": Entry(COMPUTE, "Asian option", compute.asian, 2**18),
    "nbody": Entry(COMPUTE, "N-body", compute.gravity, 12_288**2),
    "mandelbrot": Entry(COMPUTE, "Mandelbrot", compute.escape_times, 1024**2),
    "kmeans": Entry(COMPUTE, "k-means", compute.kmeans_step, 2**22),
    "rc4": Entry(COMPUTE, "RC4", compute.rc4, 2**18),
    **_in_both_precisions("dot", arrays.dot_product, 2**26),  # 512 MiB each: far past any cache
    **_in_both_precisions("sum", arrays.total, 2**27),
    **_in_both_precisions("stats", arrays.stats, 2**27),
    **_in_both_precisions("min", arrays.least, 2**27),
    "histogram": Entry(KEYS, "Histogram", keys.counts_in_bins, 2**24),
    "weighted-histogram": Entry(KEYS, "Weighted histogram", keys.weights_in_bins, 2**24),
    "dense-sum-1e3": Entry(KEYS, "Sum, 1e3 dense keys", partial(keys.dense_sum, 10**3), 2**25),
    "dense-sum-1e6": Entry(KEYS, "Sum, 1e6 dense keys", partial(keys.dense_sum, 10**6), 2**25),
    "keyed-sum-1e3": Entry(KEYS, "Sum, 1e3 hashed keys", partial(keys.hashed_sum, 10**3), 2**25),
    "keyed-sum-1e6": Entry(KEYS, "Sum, 1e6 hashed keys", partial(keys.hashed_sum, 10**6), 2**25),
    "word-count": Entry(TEXT, "Word count", text.words, 10**6, writes_files=True),
    "billion-rows": Entry(TEXT, "One Billion Rows", text.stations, 10**7, writes_files=True),
    "search-10": Entry(TEXT, "Search, 10 patterns", partial(text.search, 10), 10**6, writes_files=True),
    "search-1000": Entry(
        TEXT, "Search, 1,000 patterns", partial(text.search, 1000), 10**6, writes_files=True
    ),
    "bootstrap": Entry(SHAPES, "Bootstrap", shapes.resampling, 2**24),
    "likelihood": Entry(SHAPES, "Likelihood", shapes.logistic, 2**22),
    "stencil": Entry(SHAPES, "Stencil", shapes.sobel, 4096**2),
    "rejection": Entry(SHAPES, "Rejection sampler", shapes.rejection, 2**19),
    "log-filter": Entry(SHAPES, "Log filter", shapes.slow_failures, 10**6, writes_files=True),
    "pi-philox": Entry(OTHERS, "Pi, philox", partial(compute.pi_hits, "philox"), 2**24),
    "random-dot": Entry(OTHERS, "Random dot", compute.random_products, 2**24),
    "matrix-vector": Entry(OTHERS, "Matrix times vector", arrays.matrix_times_vector, 2**25),
    "matrix-matrix": Entry(OTHERS, "Matrix times matrix", arrays.matrix_times_matrix, 500**3),
}


def build(name, scale, folder=None):
    """Files go in `folder`, where later builds find them."""
    entry = WORKLOADS[name]
    size = max(round(entry.size * scale), 1024)
    return entry.builder(size, folder) if entry.writes_files else entry.builder(size)
