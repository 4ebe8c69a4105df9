"""The examples' own jobs."""

import fanfold as ff
from benchmarks.gpu.workloads import SEED
from examples import asian_option, dot, european_option, pi

_total = ff.Job(lambda x: x, ff.sum)


class Fanfold:
    """Each method prepares what need not be timed, and gives a function that computes the answer."""

    def __init__(self, device):
        self._on = device

    def total(self, numbers):
        resident = ff.const(numbers)
        return lambda: _total(resident, on=self._on)

    def total_from_host(self, numbers):
        return lambda: _total(numbers, on=self._on)

    def dot(self, a, b):
        a, b = ff.const(a), ff.const(b)
        return lambda: dot.dot(a, b, on=self._on)

    def pi(self, count):
        return lambda: 4 * pi.count_hits(ff.trials(count, seed=SEED), on=self._on) / count

    def european(self, count, terms):
        return lambda: european_option.price(ff.trials(count, seed=SEED), params=terms, on=self._on)

    def asian(self, count, terms):
        price = ff.Job(asian_option.payoff, ff.mean)
        return lambda: price(ff.trials(count, seed=SEED), params=terms, on=self._on)
