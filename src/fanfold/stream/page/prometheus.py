"""Metrics in Prometheus's text format. Topologies' and components' names need no escaping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from fanfold.stream.metrics import BUCKETS_PER_DOUBLING, Metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_COUNTERS = {
    "emitted": "Tuples emitted.",
    "acked": "Tuples done with.",
    "failed": "Tuples sent to the dead letters.",
    "replayed": "Tuples that a spout sent again.",
}
_DOUBLINGS = range(-14, 7)  # 61 us to 64 s


def exposition(topology: str, components: Mapping[str, Metrics]) -> str:
    labelled = {f'topology="{topology}",component="{name}"': each for name, each in components.items()}
    return "".join([f"{line}\n" for line in _lines(labelled)])


def _lines(labelled: Mapping[str, Metrics]) -> Iterator[str]:
    for field, summary in _COUNTERS.items():
        yield from _heading(name := f"fanfold_{field}_total", "counter", summary)
        yield from (f"{name}{{{labels}}} {getattr(each, field)}" for labels, each in labelled.items())
    yield from _heading(name := "fanfold_batch_size", "summary", "Tuples in a batch.")
    for labels, each in labelled.items():
        yield f"{name}_sum{{{labels}}} {each.batched}"
        yield f"{name}_count{{{labels}}} {each.batches}"
    summary = "From a tuple's arrival until it is done with; at a spout, until all its results are out."
    yield from _heading(name := "fanfold_latency_seconds", "histogram", summary)
    for labels, each in labelled.items():
        for doubling in _DOUBLINGS:
            within = [
                count for bucket, count in each.latencies.items() if bucket <= doubling * BUCKETS_PER_DOUBLING
            ]
            yield f'{name}_bucket{{{labels},le="{2.0**doubling}"}} {sum(within)}'
        yield f'{name}_bucket{{{labels},le="+Inf"}} {each.acked}'
        yield f"{name}_sum{{{labels}}} {each.latency_seconds}"
        yield f"{name}_count{{{labels}}} {each.acked}"


def _heading(name: str, kind: str, summary: str) -> tuple[str, str]:
    return f"# HELP {name} {summary}", f"# TYPE {name} {kind}"
