"""The reducers. Each steps in the kernel language, finishes a partial, and tallies in plain Python."""

from fanfold.reducers.base import NoValueError, Outline, Reducer, Tally, finish
from fanfold.reducers.collection import Collect
from fanfold.reducers.groups import as_reducer
from fanfold.reducers.sums import Count, Mean, Sum

sum = Sum()
count = Count()
mean = Mean()
collect = Collect()

__all__ = [
    "NoValueError",
    "Outline",
    "Reducer",
    "Tally",
    "as_reducer",
    "collect",
    "count",
    "finish",
    "mean",
    "sum",
]
