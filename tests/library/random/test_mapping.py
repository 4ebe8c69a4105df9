"""The frozen mapping from a seed to values, against a second implementation of docs/random.md."""

import hashlib
import itertools
import random

import mpmath
import numpy as np
import pytest

from fanfold.library.random import GENERATORS, Generator, new_generator
from fanfold.library.random.streams import CounterStream

MASK = 2**32 - 1
ROTATIONS = [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)]
PLACES = [(0, 0), (1, 0), (0, 1), (2**64 - 1, 2**62 - 1), (0x0123456789ABCDEF, 2**32)]  # seed, trial

pytestmark = pytest.mark.filterwarnings("error")


def digits(number):
    return [number >> shift & MASK for shift in (0, 32, 64, 96)]


def threefry(counter, key, rounds):
    keys = digits(key)
    keys.append(keys[0] ^ keys[1] ^ keys[2] ^ keys[3] ^ 0x1BD11BDA)
    x = digits(counter)
    for step in range(rounds + 1):
        if step % 4 == 0:
            x = [(x[i] + keys[(step // 4 + i) % 5] + (step // 4 if i == 3 else 0)) & MASK for i in range(4)]
        if step == rounds:
            return x
        for left, right, turn in zip(
            (0, 2), (3, 1) if step % 2 else (1, 3), ROTATIONS[step % 8], strict=True
        ):
            x[left] = (x[left] + x[right]) & MASK
            x[right] = (x[right] * (2**32 + 1) >> 32 - turn & MASK) ^ x[left]


def philox(counter, key):
    x = digits(counter)
    for step in range(10):
        high0, low0 = divmod(0xD2511F53 * x[0], 2**32)
        high2, low2 = divmod(0xCD9E8D57 * x[2], 2**32)
        key0, key1 = (key + step * 0x9E3779B9) & MASK, ((key >> 32) + step * 0xBB67AE85) & MASK
        x = [high2 ^ x[1] ^ key0, low2, high0 ^ x[3] ^ key1, low0]
    return x


def taus88(seed, trial):
    a, b, c, _ = threefry(trial, seed + (88 << 64), 13)
    a, b, c = max(a, 2), max(b, 8), max(c, 16)
    while True:
        a = ((a & 0xFFFFFFFE) << 12 & MASK) ^ ((a << 13 & MASK) ^ a) >> 19
        b = ((b & 0xFFFFFFF8) << 4 & MASK) ^ ((b << 2 & MASK) ^ b) >> 25
        c = ((c & 0xFFFFFFF0) << 17 & MASK) ^ ((c << 3 & MASK) ^ c) >> 11
        yield a ^ b ^ c


class Specified:
    """The documented mapping, in unbounded integers and high-precision reals."""

    def __init__(self, name, seed, trial):
        self.name, self.seed, self.trial = name, seed, trial
        self.sequence = taus88(seed, trial)
        self.position = 0
        self.retries = 0
        self.spares = {}

    def block(self, stream, number):
        counter = stream + (number << 64)
        if self.name == "philox":
            return philox(counter, self.seed)
        return threefry(counter, self.seed, {"threefry": 20, "threefry13": 13}[self.name])

    def take(self, count):
        if self.name == "taus88":
            words = itertools.islice(self.sequence, count)
        else:
            self.position += -self.position % count
            words = self.block(self.trial, self.position // 4)[self.position % 4 :][:count]
            self.position += count
        return sum(word << 32 * i for i, word in enumerate(words))

    def retry(self, width):
        if self.name == "taus88":
            return self.take(2) % 2**width
        words = self.block(self.trial + 2**63, self.retries)
        self.retries += 1
        return (words[0] + (words[1] << 32)) % 2**width

    def random(self, real):
        return (self.take(1) >> 8) / 2**24 if real is np.float32 else (self.take(2) >> 11) / 2**53

    def integers(self, low, count, width):
        bits = self.take(width // 32)
        while bits * count % 2**width < 2**width % count:
            bits = self.retry(width)
        return low + (bits * count >> width)

    def log_positive(self, bits, real):
        if real is np.float32:
            return mpmath.log(float(np.float32(bits) + np.float32(0.5)) / 2**32)
        return mpmath.log((2 * bits + 1) / 2**65)

    def standard_exponential(self, real):
        return -self.log_positive(self.take(np.finfo(real).bits // 32), real)

    def standard_normal(self, real):
        if real in self.spares:
            return self.spares.pop(real)
        width = np.finfo(real).bits
        angle, bits = divmod(self.take(width // 16), 2**width)
        if real is np.float64:
            angle -= angle % 2**10
        radius = mpmath.sqrt(-2 * self.log_positive(bits, real))
        half_turns = mpmath.mpf(angle) / 2 ** (width - 1)
        self.spares[real] = radius * mpmath.sinpi(half_turns)
        return radius * mpmath.cospi(half_turns)

    def attempts(self):
        yield digits(self.take(4))
        while True:
            self.retries += 1
            is_sequential = self.name == "taus88"
            yield digits(self.take(4)) if is_sequential else self.block(self.trial + 2**63, self.retries - 1)

    def standard_gamma(self, shape, real):
        if shape < 1:
            value = self.standard_gamma(shape + 1, real)
            return value * mpmath.exp(self.log_positive(self.retry(np.finfo(real).bits), real) / shape)
        d = shape - mpmath.mpf(1) / 3
        for w0, w1, w2, w3 in self.attempts():
            radius = mpmath.sqrt(-2 * self.log_positive(w0 if real is np.float32 else w0 + (w1 << 32), real))
            z = radius * mpmath.cospi(mpmath.mpf(w2) / 2**31)
            v = (1 + z / mpmath.sqrt(9 * d)) ** 3
            if v > 0 and mpmath.log((w3 + 0.5) / 2**32) <= z * z / 2 + d * (1 - v + mpmath.log(v)):
                return d * v

    def poisson(self, lam):
        mean = mpmath.mpf(lam)
        return self.count(mean, 0, mpmath.inf, lambda k: mpmath.exp(-mean) * mean**k / mpmath.factorial(k))

    def binomial(self, n, p):
        if p > 0.5:
            return n - self.binomial(n, 1 - p)
        p = mpmath.mpf(p)
        return self.count(n * p, p, n, lambda k: mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k))

    def count(self, m, p, n, probability):
        b = 1.15 + 2.53 * mpmath.sqrt(m * (1 - p))
        a = 0.0248 * b + 0.01 * p - 0.0873
        for w0, w1, w2, w3 in self.attempts():
            r = mpmath.mpf(w0 + (w1 << 32) >> 11) / 2**53
            if m < 40:
                totals = itertools.accumulate(map(probability, range(128)))
                return next(k for k, total in enumerate(totals) if total > r)
            s = 0.5 - abs(r - 0.5)
            k = int(mpmath.floor((2 * a / s + b) * (r - 0.5) + m + 0.5))
            if 0 < k < n and probability(k) >= (w2 + (w3 << 32)) / 2**64 * (1.129 + 2.035 / b) / (
                a / s**2 + b
            ):
                return k

    def choice(self, n, size, replace, p):
        left = list(range(n))
        for _ in range(size):
            if p is None:
                place = self.integers(0, len(left), 64)
            else:
                totals = np.cumsum(p[left])
                place = np.searchsorted(totals, self.random(np.float64) * totals[-1], "right")
            yield left[place] if replace else left.pop(place)


@pytest.mark.parametrize("name", GENERATORS)
@pytest.mark.parametrize(("seed", "trial"), PLACES)
@mpmath.workprec(120)
def test_any_sequence_of_draws_is_as_documented(name, seed, trial):
    rng = new_generator(name, np.uint64(seed), trial)
    specified = Specified(name, seed, trial)
    choose = random.Random(seed + trial)
    for _ in range(300):
        method = choose.choice(["random", "integers", "standard_normal", "standard_exponential"])
        real = choose.choice([np.float32, np.float64])
        if method == "integers":
            limits = np.iinfo(choose.choice([np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]))
            total = 2**limits.bits
            count = choose.choice([1, 6, total // 2 + 1, total - 1, total, choose.randint(1, total)])
            low = choose.randint(limits.min, limits.max + 1 - count)
            drawn = rng.integers(low, low + count, dtype=limits.dtype)
            assert int(drawn) == specified.integers(low, count, max(limits.bits, 32))
        elif method == "random":
            assert rng.random(dtype=real) == specified.random(real)
        else:
            drawn = getattr(rng, method)(dtype=real)
            assert abs(float(drawn) - getattr(specified, method)(real)) <= 4 * float(np.spacing(abs(drawn)))


@pytest.mark.parametrize("name", ["philox", "taus88"])
@mpmath.workprec(200)
def test_draws_that_reject_are_as_documented(name):
    rng, specified = new_generator(name, np.uint64(9), 4), Specified(name, 9, 4)
    for lam, n, p in [(0, 0, 0.5), (0.3, 9, 1), (39.9, 79, 0.5), (40, 80, 0.5), (987.6, 10**9, 0.9)] * 8:
        assert rng.poisson(lam) == specified.poisson(lam)
        assert rng.binomial(n, p) == specified.binomial(n, p)
        for shape, real in itertools.product((0.25, 1, 1e4), (np.float32, np.float64)):
            expected = float(specified.standard_gamma(shape, real))
            assert rng.standard_gamma(shape, dtype=real) == pytest.approx(
                expected, 2.0 ** (8 - np.finfo(real).nmant)
            )
    for _ in range(20):  # past 2**53, where every integer must still be within reach
        assert rng.poisson(2.0**62) == specified.poisson(2.0**62)
        assert rng.binomial(2**62, 0.25) == specified.binomial(2**62, 0.25)
    for n, replace in itertools.product((7, 101), (True, False)):
        for p in (None, np.arange(n) / sum(range(n))):
            assert rng.choice(n, 6, replace, p).tolist() == list(specified.choice(n, 6, replace, p))
    rows = np.arange(18).reshape(9, 2).tolist()
    permuted = rng.permutation(rows)
    for i in range(8, 0, -1):
        j = specified.integers(0, i + 1, 64)
        rows[i], rows[j] = rows[j], rows[i]
    assert permuted.tolist() == rows


@pytest.mark.parametrize("name", ["threefry", "threefry13", "philox"])
def test_a_stream_goes_on_past_2_to_the_32_blocks(name):
    rng = new_generator(name, np.uint64(5), 7)
    specified = Specified(name, 5, 7)
    specified.position = 4 * (2**32 - 1)
    rng._stream.used = np.uint64(specified.position)
    assert rng.random(6).tolist() == [specified.random(np.float64) for _ in range(6)]


def constant_words(word):
    return Generator(CounterStream(lambda counter: (np.uint32(word),) * 4, np.uint64(0)))


@pytest.mark.parametrize(
    ("real", "normal", "exponential"), [(np.float32, 6.76, 22.87), (np.float64, 9.49, 45.05)]
)
def test_the_extreme_words(real, normal, exponential):
    lowest, highest = constant_words(0), constant_words(MASK)
    assert lowest.random(dtype=real) == 0
    assert highest.random(dtype=real) == np.nextafter(real(1), real(0))
    assert lowest.standard_normal(dtype=real) == pytest.approx(normal, abs=0.005)
    assert highest.standard_normal(dtype=real) == 0
    assert lowest.standard_exponential(dtype=real) == pytest.approx(exponential, abs=0.005)
    assert highest.standard_exponential(dtype=real).tobytes() == real(0).tobytes()


# The test above allows a few ULP in logarithms and cosines. These digests freeze the last bits too.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("threefry", "6fc4168b0c9cfc4e"),
        ("threefry13", "236ae98487d7d688"),
        ("philox", "888de8ee8fb808a6"),
        ("taus88", "071a8b77c8176c1f"),
    ],
)
def test_the_bits_never_change(name, expected):
    rng = new_generator(name, np.uint64(2008), 12)
    digest = hashlib.sha256()
    for real in (np.float32, np.float64):
        for draws in (
            rng.uniform(-3, 0.1, 51, real),
            rng.normal(0.3, 1.7, 201, real),
            rng.exponential(0.3, 201, real),
            rng.integers(-(2**62), 2**62 + 1, 21),
        ):
            digest.update(draws.astype(draws.dtype.newbyteorder("<")).tobytes())
    assert digest.hexdigest()[:16] == expected


def both_precisions(method, *parameters):
    return lambda rng: [getattr(rng, method)(*parameters, dtype=real) for real in (np.float32, np.float64)]


SHAPES = [0.01, 0.7, 1, 2.5, 1e9]
# Each method's draws, and their digest over all the generators.
PINNED = {
    "random": (both_precisions("random", 5), "9ccc05dc00035ee0"),
    "uniform": (both_precisions("uniform", -1, SHAPES), "35dd64b0d7955096"),
    "integers": (
        lambda rng: [rng.integers(2**31 + 1, size=9, dtype=np.uint32), rng.integers(7, size=3)],
        "a449da09599c5ade",
    ),
    "standard_normal": (both_precisions("standard_normal", 5), "402241584c5c6463"),
    "normal": (both_precisions("normal", 0.1, SHAPES), "51964bd0dadb24d1"),
    "standard_exponential": (both_precisions("standard_exponential", 5), "d1ed3f0525109569"),
    "exponential": (both_precisions("exponential", SHAPES), "54ab9bd2e81df0b9"),
    "lognormal": (both_precisions("lognormal", 0.1, SHAPES[:4] * 3), "a63744f1b9ef86ab"),
    "multivariate_normal": (
        lambda rng: [rng.multivariate_normal([1, 2, 3], np.eye(3) + 0.7, 3)],
        "06691562d1e4dd77",
    ),
    "standard_gamma": (both_precisions("standard_gamma", SHAPES * 3), "422a5dae184cc496"),
    "gamma": (both_precisions("gamma", SHAPES, 0.3), "30542d46965bf146"),
    "beta": (both_precisions("beta", SHAPES, [[0.02], [3]]), "ade9582cb7f67f3d"),
    "chisquare": (both_precisions("chisquare", SHAPES), "6ab3e51fe39080f5"),
    "standard_t": (both_precisions("standard_t", SHAPES[1:]), "5dd24e103a9d08f2"),
    "poisson": (lambda rng: [rng.poisson([*SHAPES, 39, 41, 9e18] * 3)], "6157668c106832e6"),
    "binomial": (
        lambda rng: [rng.binomial([5, 79, 400, 2**63 - 1], [[1e-18], [0.1], [0.5], [0.8]])],
        "5ae507929692a7be",
    ),
    "permutation": (lambda rng: [rng.permutation(12)], "6974bf79ed71521c"),
    "shuffle": (lambda rng: [rng.shuffle(items := np.array(SHAPES)) or items], "8f233e527c267adb"),
    "choice": (
        lambda rng: [rng.choice(4, 3, replace, p) for replace in (True, False) for p in (None, [0.25] * 4)],
        "c4b04ae169afe451",
    ),
}


@pytest.mark.parametrize("method", [name for name in vars(Generator) if not name.startswith("_")])
def test_no_method_changes_its_values_or_the_words_that_it_takes(method):
    draw, expected = PINNED[method]
    digest = hashlib.sha256()
    for name in GENERATORS:
        rng = new_generator(name, np.uint64(2008), 12)
        for draws in (*draw(rng), rng.integers(2**63 + 1, size=4, dtype=np.uint64)):
            digest.update(draws.astype(draws.dtype.newbyteorder("<")).tobytes())
    assert digest.hexdigest()[:16] == expected
