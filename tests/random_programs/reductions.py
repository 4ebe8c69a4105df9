"""Sends what a random mapper emits to a random reducer, over enough records to fill queues and tables."""

import contextlib
import random

from bits import assert_same_bits

import fanfold as ff
from random_programs.comparison import Difference, Failed, arguments, datasets, is_refusal
from random_programs.reference import define, run_record

# Reducers, and what they are given: `a`, `b` and `c` come from the mapper, and `i` is the record's number.
_PLAIN = [
    *((name, "a, b, c") for name in ("ff.sum", "ff.mean", "ff.stats", "ff.min", "ff.max", "ff.top(5)")),
    *((name, "a") for name in ("ff.argmin", "ff.argmax", "ff.first", "(ff.count, ff.sum, ff.max)")),
    ("ff.sum", "float(a) * (i + 1) / 7"),
    ("ff.stats", "np.float32(b) * np.float32(i % 1000)"),
    ("ff.histogram(17, (-10, 20))", "a"),
    ("ff.histogram([-5, 0, 0.5, 3, 100], weighted=True)", "b, float(c)"),
    ("ff.histogram((5, 300), ((-10, 10), (0, 5000)))", "c, i"),
]
_UNDER_KEYS = [
    ("ff.count", "a"),
    ("ff.sum", "float(a) / (i + 1)"),
    ("ff.sum", "np.float32(b), i, float(c)"),
    ("ff.mean", "c"),
    ("ff.stats", "float(b) + i"),
    ("ff.min", "a"),
    ("ff.max", "b, c"),
    ("ff.argmax", "c"),
]
_REDUCED = """
def shape(i, a, b, c):
    return {shape}

unreduced = mapper

def mapper(i, x, y, row, {rng}*, period, n, scale, table):
    values = unreduced(i % period, x, y, row, {rng}n=n, scale=scale, table=table)
    {ending}
"""


def random_reduction(seed):
    """The source of a reducer, and of the value that it is given."""
    rng = random.Random(f"reduction {seed}")
    if rng.random() < 0.5:
        return rng.choice(_PLAIN)
    (reducer, value), keys = rng.choice(_UNDER_KEYS), rng.choice([1, 3, 16, 17, 1000, 70_000])
    key = f"(i // {rng.choice([1, 1, 100])} * 7919 + int(a > b)) % {keys}"
    if rng.random() < 0.5:
        return f"ff.by_key({reducer}, keys={keys})", f"{key}, ({value})"
    return f"ff.by_key({reducer})", f"{rng.choice([key, f'({key} << 40, i % 2)'])}, ({value})"


def find_reduced_difference(program, devices, turn=contextlib.nullcontext):
    """The judge is the reducer in plain Python, on the values that the mapper emits in plain Python."""
    records, verdict = next(datasets(program), (None, None))
    if verdict in (None, "nothing") or isinstance(verdict, Failed):
        return None
    text, shape = random_reduction(program.seed)
    ending = "for v in values: yield shape(i, *v)" if program.yields else "return shape(i, *values)"
    source = _REDUCED.format(shape=shape, rng="rng, " if program.generator else "", ending=ending)
    mapper, watched = define(program.source + source), define(program.source, watched=True)
    reducer, shaped = eval(text), mapper.__globals__["shape"]
    emitted = [run_record(program, watched, *each) for each in enumerate(records)]
    # A generator's draws depend on the position, so its records cannot be repeated.
    repeats = 1 if program.generator else random.Random(program.seed).choice([1, 7, 60])
    inputs, params = arguments(program, records * repeats)

    def replay(i):
        for values in emitted[i % len(records)]:
            yield shaped(i, *values)

    expected = ff.mapreduce(replay, reducer, inputs[0], on="python", progress=False)
    job, params = ff.Job(mapper, reducer), params | {"period": len(records)}
    for name, device in devices.items():
        try:
            with turn(name):
                found = job(*inputs, params=params, on=device, progress=False)
            assert_same_bits(found, expected)
        except Exception as exception:
            if not is_refusal(exception):
                detail = f"{text} of ({shape}): {str(exception)[:500]}"
                return Difference(f"{name}, reduced: {type(exception).__name__}", detail)
    return None
