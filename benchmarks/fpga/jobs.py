"""The examples' own jobs in float32, and the paper's figures for them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import fanfold as ff
from examples import dot, european_option, nbody, pi, random_dot, rc4_search
from fanfold.cli.fpga import plan_of

BODIES = 4096


@dataclass(frozen=True)
class Benchmark:
    title: str
    job: ff.Job
    inputs: tuple[Any, ...]
    workload: str  # its name in benchmarks.workloads
    unit: str
    paper: dict[int, int]  # Table 1: for each number of cores, the clock in MHz
    params: dict[str, Any] = field(default_factory=dict)
    units_per_record: int = 1

    def plan(self):
        return plan_of(self.job, self.inputs, self.params)


def benchmarks():
    trials = (ff.trials(seed=1, generator="threefry13"),)
    rng = np.random.default_rng(1)
    vectors = tuple(rng.random((2, 4096), np.float32))
    positions, masses = rng.random((BODIES, 3), np.float32), rng.random(BODIES, np.float32)
    # The search starts beyond the answer, so that it does not stop early.
    keys = (range(rc4_search.KEY + 1, 2**40),)
    return {
        "dot": Benchmark("Dot product", dot.dot, vectors, "dot-f32", "elements", {8: 32}),
        "pi": Benchmark("Pi", pi.count_hits, trials, "pi", "trials", {1: 34, 2: 35, 4: 34, 8: 32, 16: 32}),
        "random-dot": Benchmark(
            "Random dot", random_dot.random_dot, trials, "random-dot", "elements", {16: 40}
        ),
        "european": Benchmark(
            "European option",
            european_option.price,
            trials,
            "european-f32",
            "paths",
            {1: 34},
            european_option.OPTION,
        ),
        "rc4": Benchmark(
            "RC4",
            rc4_search.search,
            keys,
            "rc4",
            "keys",
            {1: 31, 2: 31, 5: 31},
            {"key_stream": rc4_search.KEY_STREAM},
        ),
        "nbody": Benchmark(
            "N-body",
            nbody.accelerations,
            (positions,),
            "nbody",
            "interactions",
            {1: 31},
            {"positions": positions, "masses": masses},
            BODIES,
        ),
    }
