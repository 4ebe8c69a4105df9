"""Checks that a peer computes what fanfold does. An answer is numbers in any shape, or `Keyed`."""

from typing import Any, NamedTuple

import numpy as np


class Disagreement(Exception):
    """A peer's answer is not fanfold's, so comparing their speeds would mean nothing."""


class Keyed(NamedTuple):
    keys: np.ndarray  # in order
    values: Any


def by_first_column(table):
    import pyarrow as pa

    keys, *columns = pa.table(table).columns
    keys = (keys if pa.types.is_integer(keys.type) else keys.cast(pa.large_binary())).to_numpy()
    order = keys.argsort()
    return Keyed(keys[order], [column.to_numpy()[order] for column in columns])


def check(name, theirs, ours, allowed):
    """`allowed` bounds the sum of the differences, as a fraction of the sum of the values."""
    if isinstance(ours, Keyed):
        if not np.array_equal(theirs.keys, ours.keys):
            raise Disagreement(f"{name} finds other keys than fanfold")
        theirs, ours = theirs.values, ours.values
    theirs, ours = (np.ravel(answer).astype(np.float64) for answer in (theirs, ours))
    if len(theirs) != len(ours):
        raise Disagreement(f"{name} gives {len(theirs):,} values, and fanfold {len(ours):,}")
    difference, whole = np.abs(theirs - ours).sum(), np.abs(ours).sum()
    if not difference <= allowed * whole:
        raise Disagreement(
            f"{name} differs from fanfold by {difference:.2g} in {whole:.2g}, past {allowed:.1e}"
        )
