"""What the peers get wrong, shown by running them: `python -m benchmarks.peer_faults`."""

import math

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import fanfold as ff
from benchmarks import baseline, numba_kernels, worker
from examples import dot, pi

LENGTH = 2**25
TRIALS = 10**7


@numba.njit
def numba_dot_summed_in_f32(a, b):
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@numba.njit
def seed_numba(seed):
    np.random.seed(seed)


def set_peer_threads(threads):
    numba.set_num_threads(threads)
    baseline.set_threads(threads)
    threadpool_limits(threads, user_api="blas")


def drifting_sums():
    a, b = np.random.default_rng(1).random((2, LENGTH), np.float32)
    exact = math.fsum(a * b)
    set_peer_threads(1)
    print(f"A float32 dot product of {LENGTH:,} elements on one thread, and its distance from math.fsum")
    for name, value in (
        ("C", baseline.bind(baseline.PLAIN, "dot_summed_in_f32", LENGTH, a, b)()),
        ("Numba", numba_dot_summed_in_f32(a, b)),
        ("NumPy", float(np.dot(a, b))),
        ("fanfold", dot.dot(a, b)),
    ):
        print(f"  {name:10}{value:,.2f}  {(value - exact) / exact:+.4%}")


def changing_bits():
    a, b = np.random.default_rng(1).standard_normal((2, LENGTH))
    print(f"A float64 dot product on 1 thread, then on {worker.cores()}")
    for name, run in (
        ("C", lambda _: baseline.bind(baseline.PLAIN, "dot_f64", LENGTH, a, b)()),
        ("Numba", lambda _: numba_kernels.compiled(numba_kernels.dot, fastmath=False)(a, b)),
        ("NumPy", lambda _: float(np.dot(a, b))),
        ("fanfold", lambda threads: dot.dot(a, b, on=ff.cpu(threads=threads))),
    ):
        values = []
        for threads in (1, worker.cores()):
            set_peer_threads(threads)
            values.append(run(threads))
        print_comparison(name, values)


def unrepeatable_seeds():
    def numba_hits():
        seed_numba(1)
        return numba_kernels.compiled(numba_kernels.count_hits, fastmath=False)(TRIALS)

    set_peer_threads(worker.cores())
    print(f"Monte Carlo pi three times with one seed, on {worker.cores()} threads")
    for name, hits in (("Numba", numba_hits), ("fanfold", lambda: pi.count_hits(ff.trials(TRIALS, seed=1)))):
        print_comparison(name, [4 * hits() / TRIALS for _ in range(3)])


def print_comparison(name, values):
    print(f"  {name:10}{'  '.join(map(repr, values))}  {'same' if len(set(values)) == 1 else 'DIFFERENT'}")


if __name__ == "__main__":
    for show in (drifting_sums, changing_bits, unrepeatable_seeds):
        show()
        print()
