"""Jobs over range(RECORDS) whose partials have every kind of part, and those partials without a cluster."""

import ctypes

import numpy as np

import fanfold as ff
from fanfold.cluster.wire import CompiledWire, PlainWire
from fanfold.devices.protocol import Span
from fanfold.devices.python.shipping import Shared
from fanfold.devices.selection import select
from fanfold.inputs.reading import read
from fanfold.planning.call import Call
from fanfold.planning.compiled import CompiledWork
from fanfold.planning.plain import PlainWork
from fanfold.reducers import as_reducer

RECORDS = 2000
RNG = np.random.default_rng(5)
KEYS = RNG.integers(-700, 700, RECORDS) ** 3
VALUES = RNG.standard_normal(RECORDS) * 10.0 ** RNG.integers(-30, 30, RECORDS)
WORDS = [b"w%d" % key for key in KEYS]


def number(i):
    return VALUES[i]


def by_small_number(i):
    return i * 7 % 40, VALUES[i] if i != 1234 else np.float64(np.inf)


def by_number(i):
    return KEYS[i], VALUES[i]


def by_word(i):
    return (WORDS[i], i % 2), (WORDS[i // 7], i)


def by_two_numbers(i):
    return KEYS[i] % 300, (KEYS[i], VALUES[i])


def by_cell_and_word(i):
    return i % 3, (WORDS[i], 2**62 + i)


def add(a, b):
    return a + b


def larger(a, b):
    return max(a, b)


JOBS = {
    "unkeyed": (number, (ff.stats, ff.argmin, ff.top(3), ff.reducer(add, 0.0), ff.collect)),
    "dense": (by_small_number, ff.by_key((ff.sum, ff.max, ff.top(2), ff.reducer(larger, -np.inf)), keys=50)),
    "numbers": (by_number, ff.by_key((ff.sum, ff.top(2), ff.first, ff.reducer(larger, None), ff.collect))),
    "texts": (by_word, ff.by_key((ff.count, ff.min, ff.collect))),
    "nested": (by_two_numbers, ff.by_key((ff.count, ff.by_key(ff.sum)))),
    "under dense": (by_cell_and_word, (ff.count, ff.by_key(ff.by_key(ff.max), keys=3))),
    "group": (by_word, ff.group(lambda key, values: values[:2] if key[1] else None, sort=True)),
}


class Planned:
    """A job's work and wire, as each rank has them."""

    def __init__(self, mapper, reducer, on):
        call = Call(mapper, as_reducer(reducer), {}, dict)
        source = read([range(RECORDS)], compiled=on != "python").first()
        if on == "python":
            self.work = PlainWork(call, source, select(on))
            shared = Shared()
            shared.dumps(call.reducer, lasting=True)
            self.wire = PlainWire(call.reducer, shared)
        else:
            self.work = CompiledWork(call, source, select(on), RECORDS)
            self.wire = CompiledWire(self.work.outline, self.work.combine)

    def partial(self, *spans):
        accumulator = self.work.programs[0].program.open(ctypes.c_int32())
        for start, stop in spans:
            accumulator.feed(Span(start, stop))
        return accumulator.drain()

    def partials(self, count):
        """Of every record, dealt to this many ranks in turn."""
        spans = [(start, min(start + 130, RECORDS)) for start in range(0, RECORDS, 130)]
        return [self.partial(*spans[rank::count]) for rank in range(count)]
