"""What a user waits for before any record is read: the import, the first call, and a warm call's overhead."""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import fanfold as ff
from benchmarks.timing import FANFOLD
from examples.dot import dot

IMPORT, COLD, CACHED, WARM_JOB, WARM_MAPREDUCE = (
    "Import, beyond NumPy",
    "First call of a new job",
    "First call, from the disk cache",
    "A warm job on 100 elements",
    "The same through `ff.mapreduce`",
)

# The first call's time includes defining the job, and so whatever that imports.
_SCRIPT = """
import math, statistics, time, numpy as np
start = time.perf_counter()
{importing}
imported = time.perf_counter()
{calling}
print(imported - start, time.perf_counter() - imported)
assert 1 < price < 4
"""
_FANFOLD_SCRIPT = _SCRIPT.format(
    importing="import fanfold as ff",
    calling="""
from examples import european_option
price = european_option.price(ff.trials(1000), params=european_option.OPTION)""",
)
_NUMBA_SCRIPT = _SCRIPT.format(
    importing="import numba",
    calling="""
@numba.njit(cache=True)
def mean_payoff(paths, spot, strike, rate, volatility, years):
    total = 0.0
    for _ in range(paths):
        growth = np.random.normal((rate - volatility**2 / 2) * years, volatility * math.sqrt(years))
        total += max(spot * math.exp(growth) - strike, 0.0)
    return math.exp(-rate * years) * total / paths
price = mean_payoff(10_000, 60.0, 65.0, 0.08, 0.3, 0.25)""",
)


def measure(rounds):
    """The least seconds, by step and contender."""
    steps = {step: {} for step in (IMPORT, COLD, CACHED)}
    for who, script in ((FANFOLD, _FANFOLD_SCRIPT), ("Numba", _NUMBA_SCRIPT)):
        samples = [_in_new_processes(script) for _ in range(rounds + 1)]  # the first may write .pyc files
        for step, seconds in zip(steps, np.min(samples, axis=0).tolist(), strict=True):
            steps[step][who] = seconds
    return steps | _warm_calls(rounds)


def _in_new_processes(script):
    """The seconds to import, and for a first call with an empty cache and then with a full one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "first_call.py")
        path.write_text(script)
        places = {"FANFOLD_CACHE": folder, "NUMBA_CACHE_DIR": folder, "PYTHONPATH": Path(__file__).parents[1]}
        environment = os.environ | places | {"PYTHONDONTWRITEBYTECODE": ""}
        (_, cold), (importing, cached) = (
            map(float, subprocess.check_output([sys.executable, path], env=environment).split())
            for _ in range(2)
        )
    return importing, cold, cached


def _warm_calls(rounds, calls=2000):
    import numba

    @numba.njit
    def numba_dot(a, b):
        total = 0.0
        for i in range(len(a)):
            total += a[i] * b[i]
        return total

    def seconds(call):
        np.testing.assert_allclose(call(), a @ b)
        return min(timeit.repeat(call, number=calls, repeat=4 * rounds)) / calls

    a, b = np.random.default_rng(1).random((2, 100))
    return {
        WARM_JOB: {
            FANFOLD: seconds(lambda: dot(a, b)),
            "Numba": seconds(lambda: numba_dot(a, b)),
            "NumPy": seconds(lambda: (a * b).sum()),
        },
        WARM_MAPREDUCE: {FANFOLD: seconds(lambda: ff.mapreduce(lambda x, y: x * y, ff.sum, a, b))},
    }
