"""Numba CUDA: hand-written grid-stride kernels with fast math, and generators seeded outside the timing."""

import math

import numpy as np
from numba import config, cuda, float32, float64
from numba.cuda.random import (
    create_xoroshiro128p_states,
    xoroshiro128p_normal_float32,
    xoroshiro128p_uniform_float32,
)

from benchmarks.gpu.workloads import SEED, discount, log_return

THREADS = 32 if config.ENABLE_CUDASIM else 256
_THREADS_PER_UNIT = 2048


@cuda.jit(device=True)
def _add_up(value, result):
    values, thread = cuda.shared.array(THREADS, float64), cuda.threadIdx.x
    values[thread] = value
    half = THREADS // 2
    while half:
        cuda.syncthreads()
        if thread < half:
            values[thread] += values[thread + half]
        half //= 2
    if thread == 0:
        cuda.atomic.add(result, 0, values[0])


@cuda.jit(fastmath=True)
def _total(numbers, zero, result):
    total = zero
    for i in range(cuda.grid(1), numbers.size, cuda.gridsize(1)):
        total += numbers[i]
    _add_up(total, result)


@cuda.jit(fastmath=True)
def _dot(a, b, result):
    total = float32(0)
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        total += a[i] * b[i]
    _add_up(total, result)


@cuda.jit(fastmath=True)
def _hits(count, states, result):
    thread, hits = cuda.grid(1), 0
    for _ in range(thread, count, cuda.gridsize(1)):
        x = xoroshiro128p_uniform_float32(states, thread)
        y = xoroshiro128p_uniform_float32(states, thread)
        if x * x + y * y < float32(1):
            hits += 1
    _add_up(hits, result)


@cuda.jit(fastmath=True)
def _payoffs(count, states, spot, strike, drift, spread, steps, result):
    thread, total, share = cuda.grid(1), float32(0), float32(1 / steps)
    for _path in range(thread, count, cuda.gridsize(1)):
        level, levels = spot, float32(0)
        for _ in range(steps):
            level *= math.exp(drift + spread * xoroshiro128p_normal_float32(states, thread))
            levels += level
        total += max(levels * share - strike, float32(0))
    _add_up(total, result)


class Numba:
    def __init__(self, device):
        self._blocks = 2
        if not config.ENABLE_CUDASIM:
            cuda.select_device(device.index)
            self._blocks = cuda.get_current_device().MULTIPROCESSOR_COUNT * _THREADS_PER_UNIT // THREADS

    def release(self):
        if not config.ENABLE_CUDASIM:
            cuda.current_context().deallocations.clear()

    def _run(self, kernel, *arguments):
        result = cuda.to_device(np.zeros(1))
        kernel[self._blocks, THREADS](*arguments, result)
        return result.copy_to_host()[0]

    def _states(self):
        return create_xoroshiro128p_states(self._blocks * THREADS, SEED)

    def total(self, numbers):
        resident, zero = cuda.to_device(numbers), numbers.dtype.type(0)
        return lambda: self._run(_total, resident, zero)

    def total_from_host(self, numbers):
        return lambda: self.total(numbers)()

    def dot(self, a, b):
        a, b = cuda.to_device(a), cuda.to_device(b)
        return lambda: self._run(_dot, a, b)

    def pi(self, count):
        states = self._states()
        return lambda: 4 * self._run(_hits, count, states) / count

    def european(self, count, terms):
        return self.asian(count, {**terms, "steps": 1})

    def asian(self, count, terms):
        states, numbers = self._states(), np.float32([terms["spot"], terms["strike"], *log_return(terms)])
        return lambda: discount(terms) * self._run(_payoffs, count, states, *numbers, terms["steps"]) / count
