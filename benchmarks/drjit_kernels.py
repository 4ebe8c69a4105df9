"""The examples in Dr.Jit, on its LLVM back end with fast math. Each function gives the call to time.

A lane seeds one PCG32 and runs many trials in a symbolic loop, which is quicker than a lane a trial.
"""

import math

import drjit as dr
import numpy as np
from drjit.llvm import PCG32, Float, Float64, UInt32

from benchmarks import worker

if not dr.has_backend(dr.JitBackend.LLVM):
    raise ImportError("Dr.Jit found no libLLVM: install one, or name it in DRJIT_LIBLLVM_PATH")
dr.set_thread_count(worker.threads())
dr.set_flag(dr.JitFlag.FastMath, True)

LANES = 2**15 * worker.threads()  # it hands out lanes to threads 2**14 at a time


def _totals(trials, trial, *kinds):
    """The sums over all trials of each value that `trial(rng)` gives."""

    def step(rng, index, totals):
        return rng, index + lanes, [total + value for total, value in zip(totals, trial(rng), strict=True)]

    lanes = min(trials, LANES)
    start = PCG32(lanes), dr.arange(UInt32, lanes), [dr.zeros(kind, lanes) for kind in kinds]
    _, _, totals = dr.while_loop(start, lambda rng, index, totals: index < trials, step)
    dr.eval(totals)
    return np.array([total.numpy().sum(dtype=np.float64) for total in totals])


def random_dot(length):
    return lambda: _totals(length, lambda rng: [rng.next_float32() * rng.next_float32()], Float)


def count_hits(trials):
    def trial(rng):
        x, y = rng.next_float32(), rng.next_float32()
        return [dr.select(dr.fma(x, x, y * y) < 1, UInt32(1), UInt32(0))]

    return lambda: _totals(trials, trial, UInt32)


def european(paths, dtype, spot, strike, rate, volatility, years):
    real = Float if dtype is np.float32 else Float64
    drift, spread = (rate - volatility**2 / 2) * years, volatility * math.sqrt(years)

    def gain(rng):
        final = spot * dr.exp(dr.fma(spread, rng.next_float_normal(real), drift))
        return [dr.maximum(final - strike, 0)]

    return lambda: math.exp(-rate * years) * _totals(paths, gain, real) / paths


def asian(paths, spot, strike, rate, volatility, years, steps):
    drift, spread = (rate - volatility**2 / 2) * years / steps, volatility * math.sqrt(years / steps)

    def step(rng, taken, level, total):
        level = level * dr.exp(dr.fma(spread, rng.next_float32_normal(), drift))
        return rng, taken + 1, level, total + level

    def run():
        start = PCG32(paths), UInt32(0), Float(spot), Float(0)
        *_, total = dr.while_loop(start, lambda rng, taken, *_: taken < steps, step)
        payoffs = math.exp(-rate * years) * dr.maximum(total / steps - strike, 0)
        dr.eval(payoffs)
        return dr.mean(payoffs)[0], dr.mean(payoffs * payoffs)[0]

    return run


def mandelbrot(imaginary, real, limit):
    rows, columns = Float64(imaginary), Float64(real)

    def run():
        down, across = dr.repeat(rows, len(real)), dr.tile(columns, len(imaginary))
        _, _, steps = dr.while_loop(
            (Float64(0), Float64(0), UInt32(0)),
            lambda x, y, steps: (steps < limit) & (x * x + y * y <= 4),
            lambda x, y, steps: (x * x - y * y + across, dr.fma(2 * x, y, down), steps + 1),
        )
        return steps.numpy()

    return run


def kmeans(points, centres):
    axes = [Float(np.ascontiguousarray(axis)) for axis in points.T]
    clusters, dimensions = centres.shape

    def run():
        least, nearest = Float(math.inf), UInt32(0)
        for cluster, centre in enumerate(centres.tolist()):
            distance = sum(dr.square(axis - place) for axis, place in zip(axes, centre, strict=True))
            least, nearest = dr.minimum(distance, least), dr.select(distance < least, cluster, nearest)
        totals = dr.zeros(Float64, clusters * (dimensions + 1))
        for column, values in enumerate([*axes, 1]):
            place = nearest * (dimensions + 1) + column
            dr.scatter_add(totals, Float64(values), place, mode=dr.ReduceMode.Expand)
        totals = totals.numpy().reshape(clusters, -1)
        return totals[:, :-1] / totals[:, -1:]

    return run
