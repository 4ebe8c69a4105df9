"""Jobs on real Open MPI ranks, which each test process starts once for each number of them.

A test that takes a device runs at every number of ranks and under every strategy. They are paired in one of
four ways, by the test's name, unless MPI_PAIRS=all asks for all sixteen pairs.
"""

import functools
import os
import zlib

import fanfold as ff
from fanfold.cluster.strategies import NAMES

RANKS = (1, 2, 3, 5)


def devices():
    return {
        f"{name}-{ranks}": functools.partial(ff.mpi, ranks, strategy=name)
        for ranks in RANKS
        for name in NAMES
    }


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        params = getattr(getattr(item, "callspec", None), "params", {})
        device = params.get("compiled") or params.get("on")
        if os.environ.get("MPI_PAIRS") == "all" or getattr(device, "func", None) is not ff.mpi:
            return True
        turn = zlib.crc32(item.originalname.encode()) + RANKS.index(device.args[0])
        return NAMES[turn % len(NAMES)] == device.keywords["strategy"]

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    items.sort(key=lambda item: item.path.name == "test_simulate.py")  # last: it ends the kept ranks
