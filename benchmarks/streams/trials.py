"""Many trials in one topology, since Storm takes seconds to start one.

Each trial has a source, a bolt and a sink from the public API. They take turns in the topology's three
components: the spout names a trial in each chunk's lane, and times the acks.
"""

import collections
import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fanfold import stream
from fanfold.stream.bolts.plain import as_bolt, as_sink
from fanfold.stream.protocol import Bolt, Processor, Reader, Spout
from fanfold.stream.spouts.iterables import as_spout

TICK_SECONDS = 0.001  # at half load, tuples are let in this often
FLIGHT_SECONDS = 0.25  # of work that is kept in flight at full load, as by any spout


@dataclass(frozen=True)
class Trial:
    application: str
    label: str
    source: Callable  # these three are made in the process that needs them
    bolt: Callable
    sink: Callable
    batch: int = 1  # tuples are sent in multiples of this
    alone: bool = False  # each tuple is a message of its own
    threads: int = 1  # that run a plain bolt, as its tasks would
    refill: Callable = lambda: math.inf  # called before each stage; gives how many tuples there then are


def topology_of(trials, seconds, results):
    topology = stream.Topology("trials")
    tuples = topology.spout("source", _Driver(trials, seconds, results))
    outputs = topology.bolt("bolt", _Turns(trials, lambda trial: as_bolt(trial.bolt()), True), tuples)
    topology.sink("sink", _Turns(trials, lambda trial: as_sink(trial.sink()), False), outputs)
    return topology


@dataclass
class _Turns(Bolt):
    trials: list
    make: Callable
    is_threaded: bool

    @property
    def holds(self):
        return max(trial.batch for trial in self.trials)

    def open(self, context, collector):
        return _Turn(self, context, collector)


class _Turn(Processor):
    def __init__(self, turns, context, collector):
        self._turns, self._context, self._collector = turns, context, collector
        self._lane = self._inner = self._pool = None

    def execute(self, received):
        if received.message.lane != self._lane:
            self.close(True)
            self._lane = received.message.lane
            trial = self._turns.trials[int(self._lane)]
            self._inner = self._turns.make(trial).open(self._context, self._collector)
            self._pool = self._turns.is_threaded and trial.threads > 1 and ThreadPoolExecutor(trial.threads)
        if self._pool:
            self._pool.submit(self._inner.execute, received)
        else:
            self._inner.execute(received)

    def flush(self):
        return self._inner and self._inner.flush()

    def close(self, completed):
        if self._pool:
            self._pool.shutdown()
        if self._inner:
            self._inner.close(completed)


@dataclass
class _Driver(Spout):
    trials: list
    seconds: float
    results: str

    def open(self, context):
        return _Driving(self, context)


class _Stage:
    """Tuples for some seconds, as fast as they are taken or at a rate. It is over when all are acked."""

    def __init__(self, trial, reader, seconds, rate=None):
        self.reader, self._trial, self._seconds, self._rate = reader, trial, seconds, rate
        self._available = trial.refill()
        self._began = self._ended = time.perf_counter()
        self._sent = self._acked = 0
        self._recent, self._recently_acked = collections.deque(), 0
        self._latencies = []

    @property
    def is_over(self):
        return self._acked == self._sent == self._last()

    def _last(self):
        batch = self._trial.batch
        if self._rate:
            return min(math.ceil(self._rate * self._seconds / batch) * batch, self._available)
        is_late = time.perf_counter() - self._began > self._seconds
        return max(math.ceil(self._sent / batch), 1) * batch if is_late else self._available

    def read(self, most):
        now = time.perf_counter()
        while self._recent and self._recent[0][0] < now - FLIGHT_SECONDS:
            self._recently_acked -= self._recent.popleft()[1]
        if self._rate:
            allowed = int((now - self._began) // TICK_SECONDS * TICK_SECONDS * self._rate) + 1
        else:
            allowed = self._acked + max(3 * self._trial.batch, self._recently_acked, 4)
        most = min(1 if self._trial.alone else most, min(allowed, self._last()) - self._sent)
        if most <= 0 or (chunk := self.reader.read(most, TICK_SECONDS)) is None:
            time.sleep(TICK_SECONDS / 2)
            return None
        # A chunk's latency is that of its oldest tuple, from when that was due.
        due = self._began + self._sent / self._rate if self._rate else now
        self._sent += len(chunk.offsets)
        return chunk._replace(handle=(chunk, due))

    def ack(self, chunks):
        self._ended = time.perf_counter()
        self.reader.ack([each.handle[0] for each in chunks])
        for each in chunks:
            self._acked += (count := len(each.offsets))
            self._recently_acked += count
            self._recent.append((self._ended, count))
            self._latencies.append((self._ended - each.handle[1], count))

    @property
    def rate(self):
        return self._acked / (self._ended - self._began)

    def latency(self, percentile):
        seconds, counts = zip(*self._latencies, strict=True)
        return float(np.percentile(seconds, percentile, weights=counts, method="inverted_cdf"))


class _Driving(Reader):
    def __init__(self, driver, context):
        self._stages = self._script(driver, context)
        self._lane, self._stage = next(self._stages)

    def _script(self, driver, context):
        for number, trial in enumerate(driver.trials):
            reader = as_spout(trial.source()).open(context)
            for warming in 0, driver.seconds / 4:  # the first compiles
                yield number, _Stage(trial, reader, warming)
            yield number, (full := _Stage(trial, reader, driver.seconds))
            yield number, (half := _Stage(trial, reader, driver.seconds * 0.6, full.rate / 2))
            reader.close(True)
            figures = {"rate": full.rate, "p50": half.latency(50), "p99": half.latency(99)}
            with open(driver.results, "a") as results:
                print(
                    json.dumps({"application": trial.application, "label": trial.label, **figures}),
                    file=results,
                )

    def read(self, most, timeout):
        if self._stage.is_over:
            self._lane, self._stage = next(self._stages, (None, self._stage))
            self.ended = self._lane is None
            return None
        chunk = self._stage.read(most)
        return chunk and chunk._replace(lane=str(self._lane))

    def ack(self, chunks):
        self._stage.ack(chunks)

    def floors(self):
        return {}
