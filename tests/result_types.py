"""What a type checker makes of results. mypy checks this file, under `make lint`; it is never run."""

from typing import Any, NamedTuple, assert_type

import fanfold as ff

values = range(10)

assert_type(ff.mapreduce(abs, ff.stats, values), ff.Stats)
assert_type(ff.mapreduce(abs, ff.count, values, on="cpu", progress=False), int)
assert_type(ff.mapreduce(abs, ff.histogram(5, (0, 10)), values), ff.Histogram)
assert_type(ff.mapreduce(abs, ff.top(3), values), list[Any])
assert_type(ff.mapreduce(abs, ff.sum, values), Any)  # it has the form of what the mapper emits

assert_type(ff.mapreduce(abs, (ff.count, ff.stats), values), tuple[int, ff.Stats])
assert_type(ff.mapreduce(abs, (ff.min, ff.max, ff.count), values), tuple[Any, Any, int])
assert_type(ff.mapreduce(abs, (ff.histogram(5, (0, 10)), ff.top(3)), values), tuple[ff.Histogram, list[Any]])
assert_type(ff.mapreduce(abs, {"n": ff.count, "of": ff.stats}, values), Any)


class Both(NamedTuple):
    low: ff.Reducer
    high: ff.Reducer


# A NamedTuple of reducers gives that NamedTuple, so its names must not be refused.
print(ff.mapreduce(abs, Both(ff.min, ff.max), values).low)

assert_type(ff.mapreduce(divmod, ff.by_key(ff.stats), values, values), ff.KeyedResult[ff.Stats])
assert_type(ff.mapreduce(divmod, ff.by_key(ff.by_key(ff.count)), values, values)[1][2], int)
assert_type(ff.mapreduce(divmod, ff.by_key((ff.min, ff.max)), values, values), ff.KeyedResult[Any])
assert_type(ff.mapreduce(divmod, ff.by_key(ff.count, keys=10), values, values), Any)
assert_type(ff.mapreduce(divmod, ff.group(lambda key, found: len(found)), values, values)[0], int)

job = ff.Job(abs, ff.stats)
assert_type(job, ff.Job[ff.Stats])
assert_type(job(values), ff.Stats)
assert_type(job.run(values).value, ff.Stats)
assert_type(job.run(values).report, ff.Report)
assert_type(next(job.watch(values)), ff.Stats)
assert_type(ff.Job(abs, (ff.count, ff.stats))(values), tuple[int, ff.Stats])
bare: ff.Job = job

# Strict mypy reports an ignore that is not needed, so these mistakes must be found.
ff.mapreduce(abs, sum, values)  # type: ignore[call-overload]
ff.mapreduce(abs, ff.sum, values, device="cpu")  # type: ignore[call-overload]
print(job(values).median)  # type: ignore[attr-defined]
