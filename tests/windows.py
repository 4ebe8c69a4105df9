"""Runs a mapper on the window at each offset of a text that ends at a guard page."""

import numpy as np
from guard_pages import before_guard_page

import fanfold as ff
from fanfold.compiler.addresses import address_of
from fanfold.library.text import Bytes


def collect_over_windows(mapper, data, width, param, on):
    def at_offset(offset, data, width, param):
        yield from mapper(Bytes(address_of(data, offset), np.int64(min(width, len(data) - offset))), param)

    params = {"data": before_guard_page(data), "width": width, "param": param}
    return rows_of(ff.mapreduce(at_offset, ff.collect, range(len(data)), params=params, on=on))


def rows_of(collected):
    """What `ff.collect` gives, as a list of Python's own values."""
    if isinstance(collected, tuple):
        return list(zip(*map(rows_of, collected), strict=True))
    return collected.tolist()
