"""The state in version1/ is of this topology, crashed with tuples held, waiting and not yet out.

It was made by running this file, and stays as it is.
"""

import itertools
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import fanfold as ff
from fanfold import stream

EVENTS = [(n // 4 - (9 if n % 17 == 0 else 0), "abc"[n % 3], n / 7) for n in range(60)]


def build(state, spout, sink, gate=lambda event: None):
    topology = stream.Topology("stored", state=state)
    events = topology.spout("in", spout)
    timed = topology.bolt("timed", stream.window(ff.stats, 4, slide=2, time=0, key=1, value=2), events)
    counted = topology.bolt("counted", stream.window(ff.sum, 7, key=1, value=2), events)
    topology.sink("gate", gate, events)
    topology.sink("out", sink, timed, timed.late, counted)
    return topology


def finish(state):
    out = []
    build(state, EVENTS, out.append).start().wait(60)
    return out


def crash(state):
    """No window's output gets out, and the tuples from the 40th are stored but never acked at the spout."""
    forever = threading.Event()

    def paced():
        yield from EVENTS[:40]
        time.sleep(2)
        yield from itertools.islice(EVENTS, 40, 50)
        forever.wait()

    def gate(event):
        if event == EVENTS[40]:
            forever.wait()

    build(state, stream.replayable(paced()), lambda window: forever.wait(), gate).start()
    time.sleep(6)


if __name__ == "__main__":
    crash(state := Path(tempfile.mkdtemp()))
    shutil.copytree(state / "stored", sys.argv[1])
    os._exit(0)
