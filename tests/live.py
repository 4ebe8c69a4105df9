"""For tests of topologies that never end by themselves."""

import time

from fanfold import stream

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def tap(spout, *, state=None, parallelism=1):
    """A topology that only reads the spout, its tuples, and its dead letters."""
    topology, out, dead = stream.Topology("test", state=state), [], []
    topology.sink("out", out.append, topology.spout("in", spout, parallelism=parallelism))
    topology.dead_letters(dead.append)
    return topology, out, dead


def pour(tuples, sink):
    """Gives the dead letters."""
    topology, dead = stream.Topology("test"), []
    topology.sink("out", sink, topology.spout("in", tuples))
    topology.dead_letters(dead.append)
    topology.start().wait(PATIENCE)
    return dead
