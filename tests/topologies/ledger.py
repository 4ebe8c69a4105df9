"""Numbers from Redis, whose URL is the argument: each is written, and each hundred is summed."""

import sys

from gates import gate

import fanfold as ff
from fanfold import stream

topology = stream.Topology("ledger", state="state")
evens = topology.spout("evens", stream.from_redis_list("evens", url=sys.argv[1]))
odds = topology.spout("odds", stream.from_redis_stream("odds", url=sys.argv[1]))
numbers = topology.bolt("gate", gate, evens, odds, parallelism=2)
topology.sink("each", stream.to_jsonl("each.jsonl"), numbers)
sums = topology.bolt("sums", stream.window(ff.sum, 100, time=int, idle=3600), numbers)
topology.sink("out", stream.to_jsonl("sums.jsonl"), sums)
