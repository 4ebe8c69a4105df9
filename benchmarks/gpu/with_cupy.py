"""CuPy: cuRAND fills arrays, one fast-math elementwise kernel makes the payoffs, and CUB sums them."""

import os

import numpy as np

from benchmarks.gpu.workloads import SEED, discount, log_return

os.environ.setdefault("CUPY_ACCELERATORS", "cub")

import cupy

_DRAWS = 1 << 28  # at a time
_OPTION = "float32 spot, float32 strike, float32 drift, float32 spread"
_ASIAN = """
float level = spot, levels = 0;
for (int step = 0; step < steps; step++) {
    level *= expf(drift + spread * z[step * _ind.size() + i]);
    levels += level;
}
payoff = fmaxf(levels / steps - strike, 0.0f);
"""


def _kernel(name, inputs, operation):
    return cupy.ElementwiseKernel(inputs, "float32 payoff", operation, name, options=("--use_fast_math",))


def _mean(payoffs, count, draws_each):
    size = min(count, _DRAWS // draws_each)

    def run():
        total = cupy.zeros((), np.float64)
        for _ in range(count // size):
            total += payoffs(size).sum()
        return float(total) / count

    return run


def _numbers(terms):
    return [np.float32(each) for each in (terms["spot"], terms["strike"], *log_return(terms))]


class CuPy:
    def __init__(self, device):
        cupy.cuda.Device(device.index).use()
        self._uniform, self._normal = self._samplers()

    def _samplers(self):
        random = cupy.random.RandomState(SEED, cupy.cuda.curand.CURAND_RNG_PSEUDO_PHILOX4_32_10)
        return random.random_sample, random.standard_normal

    def release(self):
        cupy.get_default_memory_pool().free_all_blocks()

    def total(self, numbers):
        numbers = cupy.asarray(numbers)
        return lambda: float(numbers.sum())

    def total_from_host(self, numbers):
        return lambda: float(cupy.asarray(numbers).sum())

    def dot(self, a, b):
        a, b = cupy.asarray(a), cupy.asarray(b)
        return lambda: float(a.dot(b))

    def pi(self, count):
        hit = _kernel("hit", "float32 x, float32 y", "payoff = x * x + y * y < 1 ? 4.0f : 0.0f")
        return _mean(lambda size: hit(*self._uniform((2, size), np.float32)), count, 2)

    def european(self, count, terms):
        payoff = _kernel(
            "european",
            f"float32 z, {_OPTION}",
            "payoff = fmaxf(spot * expf(drift + spread * z) - strike, 0.0f)",
        )
        mean = _mean(lambda size: payoff(self._normal(size, np.float32), *_numbers(terms)), count, 1)
        return lambda: discount(terms) * mean()

    def asian(self, count, terms):
        payoff, steps = _kernel("asian", f"raw float32 z, int32 steps, {_OPTION}", _ASIAN), terms["steps"]

        def payoffs(size):
            results = cupy.empty(size, np.float32)
            return payoff(self._normal(steps * size, np.float32), np.int32(steps), *_numbers(terms), results)

        mean = _mean(payoffs, count, steps)
        return lambda: discount(terms) * mean()


class CuPyGenerator(CuPy):
    """CuPy's two random interfaces have different kernels, and its manual does not say which is faster."""

    def _samplers(self):
        random = cupy.random.Generator(cupy.random.Philox4x3210(SEED))
        return random.random, random.standard_normal
