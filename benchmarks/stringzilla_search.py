"""Many patterns with StringZilla, one at a time. It holds the GIL, so each core gets a process."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import stringzilla

from benchmarks import worker
from benchmarks.blocks import blocks_of


def searcher(path, needles):
    """The call to time. This process takes the first share."""
    shares = worker.threads()
    helpers = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(1, shares)]

    def search():
        others = [each.submit(_count, path, needles, share, shares) for share, each in enumerate(helpers, 1)]
        return _count(path, needles, 0, shares) + sum(other.result() for other in others)

    return search


def _count(path, needles, share, shares):
    blocks = _blocks(path, share, shares)
    return sum(block.count(needle, allowoverlap=True) for block in blocks for needle in needles)


@functools.lru_cache(1)
def _blocks(path, share, shares):
    return [stringzilla.Str(block) for block in blocks_of(path.read_bytes())[share::shares]]
