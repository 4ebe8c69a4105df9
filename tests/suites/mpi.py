"""Jobs on real MPI ranks, which each test process starts once for each number of them."""

import functools

import fanfold as ff
from fanfold.cluster.strategies import NAMES

RANKS = (1, 2, 3, 5)


def devices():
    return {
        f"{name}-{ranks}": functools.partial(ff.mpi, ranks, strategy=name)
        for ranks in RANKS
        for name in NAMES
    }
