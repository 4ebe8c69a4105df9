"""Every kind of spout, bolt and sink at once. Its arguments are Redis's URL, and the seconds to be slow."""

import itertools
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import fanfold as ff
from fanfold import stream

url, slow = sys.argv[1], float(sys.argv[2])


class Witness:
    def prepare(self, context):
        self.context = context

    def execute(self, number):
        return self.context.component, self.context.task, self.context.tasks, number

    def cleanup(self):
        Path(f"cleaned-{self.context.name}").touch()


class Row(NamedTuple):
    number: int
    text: str


def divisors(number):
    for divisor in range(2, 5):
        if number % divisor == 0:
            yield "divisors", number, 100 // (number - 12) + divisor


def scaled(number, *, scale):
    return "scaled", number, number * scale


def unruly(number):
    if number == 0:
        print("a stray print", sys.stdin.read())
        os.write(1, b"E\xff\xff a stray write\n")
    if number == 1:
        raise ValueError("one is unlucky")
    return Row(number, threading.Lock() if number == 2 else f"é{number}")


def dawdle(number):
    time.sleep(slow)
    return "dawdled", number


def ticks():
    for tick in itertools.count():
        time.sleep(0.1)
        yield "tick", tick


topology = stream.Topology("everything")
spout, bolt, sink = topology.spout, topology.bolt, topology.sink

numbers = spout("numbers", range(200), parallelism=2)
groupings = {
    "shuffle": numbers.shuffle(),
    "fields": numbers.fields(lambda number: f"key {number % 10}"),
    "all": numbers.all(),
    "global": numbers.global_(),
}
results = [bolt(name, Witness, grouped, parallelism=2) for name, grouped in groupings.items()]
results.append(bolt("divisors", stream.kernel(divisors, batch=16), numbers))
sink("rows", stream.to_csv("rows.csv"), bolt("unruly", unruly, numbers))

probes = spout("probes", stream.follow("probes", parse=int))
updates = spout("updates", stream.follow("updates", parse=json.loads)).params()
results.append(bolt("scaled", stream.kernel(scaled, params={"scale": 1}), probes, updates, parallelism=2))

events = spout("events", stream.follow("events", parse=json.loads))
window = stream.window(ff.sum, 20, slide=10, time="at", key="key", value="value", grace=5)
sums = bolt("sums", window, events.fields("key"), parallelism=2)
sink("windows", stream.to_jsonl("windows.jsonl"), sums, sums.late)

pairs = spout("pairs", stream.from_redis_list("left", "right", url=url))
sink("to-stream", stream.to_redis_stream("paired", url=url), pairs)
queued = spout("list", stream.from_redis_list("list", url=url))
entries = spout("stream", stream.from_redis_stream("stream", url=url))
sink("to-list", stream.to_redis_list("merged", url=url), queued, entries)

once = spout("once", [7])
results.append(bolt("dawdle", dawdle, once))
results.append(bolt("held", stream.kernel(lambda n: ("held", n), batch=1000, deadline=slow), once))

sink("results", stream.to_jsonl("results.jsonl"), spout("ticks", ticks()), *results)
topology.dead_letters(stream.to_jsonl("dead.jsonl"))
