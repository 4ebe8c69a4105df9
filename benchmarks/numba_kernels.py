"""Each example as a Numba user would tune it: explicit loops, and no allocation inside the hot ones.

Random numbers come from Numba's own generator, as that is the one that works under `prange`.
"""

import functools
import math

import numba
import numpy as np
from numba import prange

from examples.kmeans import CLUSTERS, DIMENSIONS

CHUNKS = 256  # for loops that need private scratch memory


@functools.cache
def compiled(kernel, fastmath):
    # No cache=True: loaded from Numba's cache, the k-means kernel runs at a third of its speed.
    return numba.njit(kernel, parallel=True, error_model="numpy", fastmath=fastmath)


def dot(a, b):
    total = 0.0
    for i in prange(len(a)):
        total += a[i] * b[i]
    return total


def total(values):
    result = 0.0
    for i in prange(len(values)):
        result += values[i]
    return result


def least(values):
    result = values[0]
    for i in prange(len(values)):
        result = min(result, values[i])
    return result


def stats(values):
    count, sum_, squares, low, high = len(values), 0.0, 0.0, values[0], values[0]
    for i in prange(count):
        value = np.float64(values[i])
        sum_ += value
        squares += value * value
        low = min(low, values[i])
        high = max(high, values[i])
    return sum_ / count, (squares - sum_ * sum_ / count) / (count - 1), low, high


def random_dot(length):
    total = 0.0
    for _ in prange(length):
        total += np.random.random() * np.random.random()
    return total


def row_products(left, right):
    result = np.empty((len(left), len(right)))
    for i in prange(len(left)):
        for j in range(len(right)):
            total = 0.0
            for k in range(left.shape[1]):
                total += left[i, k] * right[j, k]
            result[i, j] = total
    return result


def count_hits(trials):
    hits = 0
    for _ in prange(trials):
        x = np.random.random()
        y = np.random.random()
        hits += x * x + y * y < 1
    return hits


def european(paths, real, spot, strike, rate, volatility, years):
    drift = real((rate - volatility**2 / 2) * years)
    spread = real(volatility * math.sqrt(years))
    discount = math.exp(-rate * years)
    total = 0.0
    for _ in prange(paths):
        final = spot * np.exp(drift + spread * real(np.random.standard_normal()))
        total += discount * max(final - strike, 0.0)
    return total / paths


def asian(paths, spot, strike, rate, volatility, years, steps):
    drift = np.float32((rate - volatility**2 / 2) * years / steps)
    spread = np.float32(volatility * math.sqrt(years / steps))
    discount = math.exp(-rate * years)
    total = 0.0
    squares = 0.0
    for _path in prange(paths):
        level = np.float32(spot)
        levels = np.float32(0)
        for _ in range(steps):
            level *= np.exp(drift + spread * np.float32(np.random.standard_normal()))
            levels += level
        payoff = discount * max(levels / steps - strike, 0.0)
        total += payoff
        squares += payoff * payoff
    return total / paths, squares / paths


@numba.njit
def _rc4_gives(key, key_stream, secret, state):
    for i in range(5):
        secret[i] = key >> 32 - 8 * i
    for i in range(256):
        state[i] = i
    j = 0
    for i in range(256):
        j = (j + state[i] + secret[i % 5]) & 255
        state[i], state[j] = state[j], state[i]
    j = 0
    for k in range(len(key_stream)):
        i = (k + 1) & 255
        j = (j + state[i]) & 255
        state[i], state[j] = state[j], state[i]
        if state[(state[i] + state[j]) & 255] != key_stream[k]:
            return False
    return True


def rc4_search(start, stop, key_stream):
    found = np.full(CHUNKS, stop)
    for chunk in prange(CHUNKS):
        secret = np.empty(5, np.uint8)
        state = np.empty(256, np.uint8)
        for key in range(start + np.int64(chunk), stop, CHUNKS):
            if _rc4_gives(key, key_stream, secret, state):
                found[chunk] = key
                break
    return found.min()


def nbody(xs, ys, zs, masses, softening):
    """Takes an array for each axis, which is what lets fastmath vectorise the inner loop."""
    result = np.empty((len(masses), 3), np.float32)
    for i in prange(len(masses)):
        ax = ay = az = np.float32(0)
        for j in range(len(masses)):
            x, y, z = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            squared = x * x + y * y + z * z + softening
            strength = masses[j] / (squared * np.sqrt(squared))
            ax += strength * x
            ay += strength * y
            az += strength * z
        result[i, 0], result[i, 1], result[i, 2] = ax, ay, az
    return result


def kmeans(points, centres):
    totals = np.zeros((CHUNKS, CLUSTERS, DIMENSIONS))
    members = np.zeros((CHUNKS, CLUSTERS), np.int64)
    for chunk in prange(CHUNKS):
        for point in points[len(points) * chunk // CHUNKS : len(points) * (chunk + 1) // CHUNKS]:
            nearest = 0
            least = np.float32(np.inf)
            for cluster in range(CLUSTERS):
                distance = np.float32(0)
                for axis in range(DIMENSIONS):
                    offset = centres[cluster, axis] - point[axis]
                    distance += offset * offset
                if distance < least:
                    least, nearest = distance, cluster
            members[chunk, nearest] += 1
            for axis in range(DIMENSIONS):
                totals[chunk, nearest, axis] += point[axis]
    for chunk in range(1, CHUNKS):
        for cluster in range(CLUSTERS):
            members[0, cluster] += members[chunk, cluster]
            for axis in range(DIMENSIONS):
                totals[0, cluster, axis] += totals[chunk, cluster, axis]
    for cluster in range(CLUSTERS):
        for axis in range(DIMENSIONS):
            totals[0, cluster, axis] /= members[0, cluster]
    return totals[0]


def mandelbrot(imaginary, real, limit, threads):
    result = np.empty((len(imaginary), len(real)), np.int64)
    for thread in prange(threads):
        for row in range(np.int64(thread), len(imaginary), threads):  # rows differ in cost
            for column in range(len(real)):
                x = y = 0.0
                steps = 0
                while steps < limit and x * x + y * y <= 4:
                    x, y = x * x - y * y + real[column], 2 * x * y + imaginary[row]
                    steps += 1
                result[row, column] = steps
    return result


def histogram(values, bins, low, high):
    counts = np.zeros((CHUNKS, bins), np.int64)
    scale = bins / (high - low)
    for chunk in prange(CHUNKS):
        for value in values[len(values) * chunk // CHUNKS : len(values) * (chunk + 1) // CHUNKS]:
            if low <= value <= high:
                counts[chunk, min(int((value - low) * scale), bins - 1)] += 1
    return counts.sum(axis=0)


def weighted_histogram(values, weights, bins, low, high):
    sums = np.zeros((CHUNKS, bins, 2))
    scale = bins / (high - low)
    for chunk in prange(CHUNKS):
        start, stop = len(values) * chunk // CHUNKS, len(values) * (chunk + 1) // CHUNKS
        for i in range(np.uint64(start), np.uint64(stop)):
            if low <= values[i] <= high:
                place, weight = np.uint64(min(int((values[i] - low) * scale), bins - 1)), weights[i]
                sums[chunk, place, 0] += weight
                sums[chunk, place, 1] += weight * weight
    return sums.sum(axis=0)


def keyed_sum(keys, values, distinct, threads):
    """Unsigned indexes spare it the check for a negative one."""
    sums = np.zeros((threads, distinct))
    for thread in prange(threads):
        own, start, stop = sums[thread], len(keys) * thread // threads, len(keys) * (thread + 1) // threads
        for i in range(np.uint64(start), np.uint64(stop)):
            own[np.uint64(keys[i])] += values[i]
    for thread in range(1, threads):
        for key in range(distinct):
            sums[0, key] += sums[thread, key]
    return sums[0]


def bootstrap(resamples, sample):
    means = np.empty(resamples)
    for i in prange(resamples):
        total = 0.0
        for _ in range(len(sample)):
            total += sample[int(np.random.random() * len(sample))]  # quicker than its randint
        means[i] = total / len(sample)
    return means


def likelihood(age, income, debt, defaulted, weights):
    total = 0.0
    for i in prange(len(age)):
        odds = weights[0] + weights[1] * age[i] + weights[2] * income[i] + weights[3] * debt[i]
        total -= math.log1p(math.exp(-odds if defaulted[i] else odds))
    return total


def stencil(image, result):
    """Its indexes count up from 0, so that no check for a negative one keeps the loop from vectorising."""
    two = np.float32(2)
    for y in prange(len(result)):
        top, middle, bottom, row = image[y], image[y + 1], image[y + 2], result[y]
        for x in range(len(row)):
            left = top[x] + two * middle[x] + bottom[x]
            right = top[x + 2] + two * middle[x + 2] + bottom[x + 2]
            above = top[x] + two * top[x + 1] + top[x + 2]
            below = bottom[x] + two * bottom[x + 1] + bottom[x + 2]
            row[x] = np.sqrt((right - left) * (right - left) + (below - above) * (below - above))
    return result


def rejection(count, concentration):
    angles = np.empty(count)
    for i in prange(count):
        while True:
            angle = np.random.uniform(-math.pi, math.pi)
            if np.random.random() < math.exp(concentration * (math.cos(angle) - 1)):
                break
        angles[i] = angle
    return angles


NEWLINE, SPACE, ZERO = b"\n 0"


@numba.njit(inline="always")
def _after(text, at, byte):
    while text[at] != byte:
        at += np.uint64(1)
    return at + np.uint64(1)


@numba.njit(inline="always")
def _number(text, start, after):
    value = 0
    for digit in text[start : after - np.uint64(1)]:
        value = 10 * value + digit - ZERO
    return value


@numba.njit(inline="always")
def _starts_with(text, at, prefix):
    for k in range(len(prefix)):
        if text[at + np.uint64(k)] != prefix[k]:
            return False
    return True


def log_filter(text, service, slower_than):
    """Numba has no quick split, so this walks the bytes, and trusts every line to be well formed.

    Gives the wanted lines, end to end.
    """
    cuts = np.zeros(CHUNKS + 1, np.uint64)
    for chunk in range(CHUNKS):
        cuts[chunk + 1] = _after(text, np.uint64((len(text) - 1) * (chunk + 1) // CHUNKS), NEWLINE)
    kept, ends = np.empty_like(text), cuts[:-1].copy()
    for chunk in prange(CHUNKS):
        start, end = cuts[chunk], cuts[chunk]
        while start < cuts[chunk + 1]:
            path = _after(text, _after(text, _after(text, start, SPACE), SPACE), SPACE)
            status = _after(text, path, SPACE)
            milliseconds = _after(text, status, SPACE)
            stop = _after(text, milliseconds, NEWLINE)
            if (
                _number(text, status, milliseconds) >= 500
                and _starts_with(text, path, service)
                and _number(text, milliseconds, stop) > slower_than
            ):
                for at in range(start, stop):
                    kept[end] = text[at]
                    end += np.uint64(1)
            start = stop
        ends[chunk] = end
    length = 0
    for chunk in range(CHUNKS):
        for at in range(cuts[chunk], ends[chunk]):
            kept[length] = kept[at]
            length += 1
    return kept[:length]
