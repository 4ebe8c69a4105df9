"""Jobs that are bound by arithmetic."""

import math

import numpy as np

import fanfold as ff
from benchmarks import limits, peers, worker
from benchmarks.workloads.demands import BLOCK, FUNCTION, UNIFORM, arithmetic
from benchmarks.workloads.workload import SEED, Demand, Workload
from examples import asian_option, european_option, kmeans, mandelbrot, nbody, pi, random_dot, rc4_search


def random_products(length):
    return Workload(
        length,
        "elements",
        lambda on: random_dot.random_dot(ff.trials(length, seed=SEED), on=on),
        peers.c("random_dot", length, SEED)
        | peers.numba("random_dot", length, has_own_generator=True)
        | peers.drjit("random_dot", length, has_own_generator=True),
        arithmetic(generator=BLOCK["threefry"], other=2 * UNIFORM + 1),
        rounding=1e-7,
        noise=8 / math.sqrt(length),
    )


def pi_hits(generator, trials):
    return Workload(
        trials,
        "trials",
        lambda on: pi.count_hits(ff.trials(trials, seed=SEED, generator=generator), on=on),
        peers.c(f"count_hits_{generator}", trials, SEED)
        | peers.numba("count_hits", trials, has_own_generator=True)
        | peers.drjit("count_hits", trials, has_own_generator=True),
        arithmetic(generator=BLOCK[generator], other=2 * UNIFORM + 4),
        rounding=1e-6,
        noise=5 / math.sqrt(trials),
    )


def european(dtype, paths):
    terms, bits = european_option.OPTION, np.finfo(dtype).bits
    params, arguments = {**terms, "dtype": dtype}, (paths, dtype, *terms.values())
    return Workload(
        paths,
        "paths",
        lambda on: european_option.price(ff.trials(paths, seed=SEED), params=params, on=on),
        peers.c(f"european_f{bits}", paths, SEED, *terms.values())
        | peers.numba("european", *arguments, has_own_generator=True)
        | peers.drjit("european", *arguments, has_own_generator=True)
        | peers.jax("european", *arguments, has_own_generator=True),
        arithmetic(
            generator=BLOCK["threefry"], functions=3 * FUNCTION[bits], other=(2 * UNIFORM + 9) * bits // 32
        ),
        rounding=1e-5 if dtype is np.float32 else 1e-9,
        noise=20 / math.sqrt(paths),
    )


def asian(paths):
    terms = asian_option.OPTION
    steps, arguments, moments = terms["steps"], (paths, *terms.values()), (2, np.float64)
    in_lanes = peers.c("asian_in_lanes", paths, SEED, *terms.values(), fills=moments)
    return Workload(
        paths,
        "paths",
        lambda on: asian_option.price(ff.trials(paths, seed=SEED), params=terms, on=on),
        peers.c("asian", paths, SEED, *terms.values(), fills=moments)
        | {f"{build} (in lanes)": peer for build, peer in in_lanes.items() if build != peers.C}
        | peers.numba("asian", *arguments, has_own_generator=True)
        | peers.drjit("asian", *arguments, has_own_generator=True)
        | peers.jax("asian", *arguments, has_own_generator=True),
        # Two steps share a logarithm, a sine and a cosine.
        arithmetic(
            generator=steps / 4 * BLOCK["threefry"],
            functions=steps * 2.5 * FUNCTION[32],
            other=steps * (UNIFORM + 6),
        ),
        answer=lambda stats: (stats.mean, stats.var * (paths - 1) / paths + stats.mean**2),
        rounding=1e-5,
        noise=30 / math.sqrt(paths),
    )


def rc4(keys):
    # The answer is the last key, so that everyone tries them all.
    stop = rc4_search.KEY + 1
    start = stop - keys
    known = rc4_search.KEY_STREAM
    return Workload(
        keys,
        "keys",
        lambda on: rc4_search.search(range(start, stop), params={"key_stream": known}, on=on),
        peers.c("rc4_search", start, stop, len(known), known) | peers.numba("rc4_search", start, stop, known),
        Demand(limits.STORES, 2 * 257, "2 in each of 257 swaps"),
        rounding=0.0,
    )


def gravity(interactions):
    count = math.isqrt(interactions)
    positions, masses = map(np.ascontiguousarray, nbody.random_bodies(count))
    params = {"positions": positions, "masses": masses}
    columns = (*positions.T.copy(), masses)  # the layout that lets the peers' inner loops vectorise
    return Workload(
        count**2,
        "interactions",
        lambda on: nbody.accelerations(positions, params=params, on=on),
        peers.c("nbody", count, *columns, nbody.SOFTENING, fills=((count, 3), np.float32))
        | peers.numba("nbody", *columns, np.float32(nbody.SOFTENING))
        | peers.jax("nbody", *columns, nbody.SOFTENING),
        Demand(limits.DIVIDER, 2, "1 division + 1 root"),
        rounding=1e-4,
    )


def kmeans_step(count):
    points = np.random.default_rng(SEED).standard_normal((count, kmeans.DIMENSIONS), np.float32)
    centres = points[: kmeans.CLUSTERS].copy()
    return Workload(
        count,
        "points",
        lambda on: kmeans.step(points, params={"centres": centres}, on=on),
        peers.c("kmeans", count, points, centres.T.copy(), fills=(centres.shape, np.float64))
        | peers.numba("kmeans", points, centres)
        | peers.drjit("kmeans", points, centres),
        arithmetic(distances=kmeans.CLUSTERS * (3 * kmeans.DIMENSIONS - 1), nearest=kmeans.CLUSTERS * 3),
        rounding=1e-4,
    )


def escape_times(pixels):
    size = math.isqrt(pixels)
    imaginary, real = mandelbrot.axes(size)
    steps = mandelbrot.escape_times(ff.product(imaginary, real), on="cpu").mean()
    arguments = imaginary, real, mandelbrot.LIMIT
    return Workload(
        size**2,
        "pixels",
        lambda on: mandelbrot.escape_times(ff.product(imaginary, real), on=on),
        peers.c("mandelbrot", size, *arguments, fills=(size**2, np.int64))
        | peers.numba("mandelbrot", *arguments, worker.threads())
        | peers.drjit("mandelbrot", *arguments)
        | peers.jax("mandelbrot", *arguments),
        Demand(limits.ARITHMETIC, 2 * 10 * steps, f"10 of 64 bits in each of {steps:.0f} steps"),
        rounding=1e-3,  # a fused multiply-add moves the step at which a few points escape
    )
