"""The trials, as a file for `fanfold stream run`. Its one argument is its settings, in JSON."""

import functools
import itertools
import json
import operator
import os
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import fanfold as ff
from benchmarks.streams import names
from benchmarks.streams.trials import Trial, topology_of
from examples import matrix_stream, plate_query
from fanfold import stream

SETTINGS = json.loads(sys.argv[1])
FILL_SECONDS = 2.0  # so that every batch fills
PAIRS = SETTINGS["pairs"]


def batch_trials(application, source, kernel, sink, **options):
    for batch in SETTINGS["batches"]:
        bolt = functools.partial(kernel, batch=batch, batch_bytes=1 << 30, deadline=FILL_SECONDS)
        yield Trial(application, str(batch), source, bolt, sink, batch, **options)
    yield Trial(application, names.AUTOMATIC, source, kernel, sink, **options)


def discard():
    return lambda value: None


@functools.cache
def owners():
    return ff.const(plate_query.random_owners(SETTINGS["rows"]))


def compiled_scan():
    """One query at a time, which stops at its row. Each core takes queries of its own."""
    import numba

    @numba.njit(nogil=True)
    def row_of(table, plate):
        for row in range(len(table)):
            if table[row].plate == plate:
                return row
        return -1

    def find_owner(sighting, table=owners().value):  # noqa: B008
        plate, speed = sighting
        if speed > plate_query.SPEED_LIMIT and (row := row_of(table, np.uint64(plate))) >= 0:
            return plate, speed, table[row]["ssn"], table[row]["name"]

    row_of(owners().value[:1], np.uint64(0))
    return find_owner


def plate_trials():
    source = functools.partial(plate_query.random_sightings, SETTINGS["rows"])
    yield from batch_trials(
        names.PLATES, source, lambda **options: plate_query.query(owners(), **options), discard
    )
    yield Trial(
        names.PLATES,
        names.SCAN,
        source,
        compiled_scan,
        discard,
        alone=True,
        threads=len(os.sched_getaffinity(0)),
    )


@functools.cache
def client():
    import redis

    return redis.Redis.from_url(SETTINGS["url"])


def refill():
    queues = matrix_stream.LEFT, matrix_stream.RIGHT
    if not client().exists(f"{queues[0]}:spare"):
        matrix_stream.fill(client(), matrix_stream.random_pairs(PAIRS))
        for key in queues:
            client().rename(key, f"{key}:spare")
    client().delete(matrix_stream.PRODUCTS, *queues)
    for key in queues:
        client().copy(f"{key}:spare", key)
    return PAIRS


def in_plain_python(pair):
    rows, columns = pair[0].tolist(), pair[1].T.tolist()
    return np.array([[sum(map(operator.mul, row, column)) for column in columns] for row in rows])


def matrix_trials():
    def source():
        keys = matrix_stream.LEFT, matrix_stream.RIGHT
        return stream.from_redis_list(*keys, url=SETTINGS["url"], parse=matrix_stream.decode)

    def sink():
        return stream.to_redis_list(matrix_stream.PRODUCTS, url=SETTINGS["url"], format=matrix_stream.encode)

    def peer(label, function, alone):
        return Trial(names.MATRICES, label, source, lambda: function, sink, alone=alone, refill=refill)

    kernel = functools.partial(stream.kernel, matrix_stream.multiply)
    yield from batch_trials(names.MATRICES, source, kernel, sink, refill=refill)
    yield peer(names.PYTHON, in_plain_python, True)
    yield peer(names.NUMPY, lambda pair: pair[0] @ pair[1], True)
    yield peer(names.NUMPY_IN_CHUNKS, lambda pair: pair[0] @ pair[1], False)
    yield peer(names.NO_PRODUCT, operator.itemgetter(0), False)


def to_celsius(reading):
    sensor, fahrenheit = reading
    return sensor, (fahrenheit - 32) / 1.8


def alarm(reading):
    sensor, celsius = to_celsius(reading)
    return (sensor, celsius) if celsius > 99.9 else None


def small_trials():
    rng = np.random.default_rng(1)
    columns = rng.integers(1000, size=1 << 16), rng.uniform(32, 212, 1 << 16)

    def objects():
        return itertools.chain.from_iterable(
            zip(sensors, degrees, strict=True)
            for sensors, degrees in itertools.repeat([each.tolist() for each in columns])
        )

    yield Trial(names.SMALL, names.OBJECTS, objects, lambda: stream.kernel(to_celsius), discard)
    yield Trial(
        names.SMALL,
        names.ARRAYS,
        lambda: ff.batches(itertools.repeat(columns)),
        lambda: stream.kernel(alarm),
        discard,
    )


TRIALS = {names.SMALL: small_trials, names.PLATES: plate_trials, names.MATRICES: matrix_trials}
trials = [trial for application in SETTINGS["applications"] for trial in TRIALS[application]()]
topology = topology_of(trials, SETTINGS["seconds"], SETTINGS["results"])
