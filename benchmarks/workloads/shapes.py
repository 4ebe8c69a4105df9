"""Jobs of other shapes that a user might bring, beside Numba."""

import math

import numpy as np

import fanfold as ff
from benchmarks import peers
from benchmarks.workloads.demands import BLOCK, FUNCTION, UNIFORM, arithmetic, reading
from benchmarks.workloads.text import written
from benchmarks.workloads.workload import SEED, Workload
from examples import bootstrap, likelihood, log_filter, rejection_sampler, stencil


def resampling(draws, count=1000):
    sample, resamples = bootstrap.incomes(count), draws // count
    return Workload(
        resamples * count,
        "draws",
        lambda on: bootstrap.resampled_means(
            ff.trials(resamples, seed=SEED), params={"sample": sample}, on=on
        ),
        peers.numba("bootstrap", resamples, sample, answer=_mean_and_spread, has_own_generator=True),
        arithmetic(generator=BLOCK["threefry"] / 2, other=2 * 3),
        answer=_mean_and_spread,
        noise=12 / math.sqrt(draws),
    )


def _mean_and_spread(values):
    return values.mean(), values.std()


def logistic(rows):
    table, weights = likelihood.loans(rows), likelihood.WEIGHTS
    return Workload(
        rows,
        "rows",
        lambda on: likelihood.log_likelihood(ff.table(table), params={"weights": weights}, on=on),
        peers.numba("likelihood", *(column.to_numpy() for column in table.columns), weights),
        arithmetic(functions=2 * FUNCTION[64], other=2 * 10),
    )


def sobel(pixels):
    image = stencil.noisy_disc(math.isqrt(pixels))
    inside = len(image) - 2
    return Workload(
        inside**2,
        "pixels",
        lambda on: stencil.edges(image, on),
        peers.numba("stencil", image, fills=((inside, inside), image.dtype)),
        reading(image.itemsize),
        rounding=1e-5,
    )


def rejection(count):
    concentration = rejection_sampler.CONCENTRATION
    params, tries = {"concentration": concentration}, math.exp(concentration) / np.i0(concentration).item()
    return Workload(
        count,
        "samples",
        lambda on: rejection_sampler.draw_angles(ff.trials(count, seed=SEED), params=params, on=on),
        peers.numba("rejection", count, concentration, answer=np.var, has_own_generator=True),
        arithmetic(
            generator=tries * BLOCK["threefry"],
            functions=tries * 2 * FUNCTION[64],
            other=tries * 2 * (2 * UNIFORM + 5),
        ),
        answer=np.var,
        noise=15 / math.sqrt(count),
    )


def slow_failures(lines, folder):
    """Numba has the text in memory already."""
    path, wanted = written(log_filter.write_log, folder, lines), log_filter.WANTED
    content, service = np.fromfile(path, np.uint8), np.frombuffer(wanted["service"], np.uint8)
    return Workload(
        len(content),
        "bytes",
        lambda on: log_filter.slow_failures(ff.lines(path), params=wanted, on=on),
        peers.numba("log_filter", content, service, wanted["slower_than"]),
        reading(1),
        answer=lambda found: np.frombuffer(b"".join(line + b"\n" for line in found), np.uint8),
        rounding=0.0,
    )
