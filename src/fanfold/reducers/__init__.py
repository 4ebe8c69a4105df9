"""The reducers. Each steps in the kernel language, finishes a partial, and tallies in plain Python."""

from typing import TYPE_CHECKING

from fanfold import lazy
from fanfold.reducers.base import NoValueError, Outline, Reducer, Tally, finish
from fanfold.reducers.collection import Collect
from fanfold.reducers.extremes import MAX, MIN, ArgExtreme
from fanfold.reducers.groups import as_reducer
from fanfold.reducers.moments import Moments
from fanfold.reducers.stopping import First, Search
from fanfold.reducers.sums import Count, Mean, Sum
from fanfold.results.stats import Stats

# These load with the first job that uses them.
if TYPE_CHECKING:
    from fanfold.reducers.folds import reducer
    from fanfold.reducers.grouping import group
    from fanfold.reducers.histograms import histogram
    from fanfold.reducers.keyed import by_key
    from fanfold.reducers.laws import LawWarning
    from fanfold.reducers.ranking import top
    from fanfold.results.histogram import Histogram
else:
    lazy.load_on_demand(
        globals(),
        {
            "fanfold.reducers.folds": ["reducer"],
            "fanfold.reducers.grouping": ["group"],
            "fanfold.reducers.histograms": ["histogram"],
            "fanfold.reducers.keyed": ["by_key"],
            "fanfold.reducers.laws": ["LawWarning"],
            "fanfold.reducers.ranking": ["top"],
            "fanfold.results.histogram": ["Histogram"],
        },
    )


sum = Sum()
count = Count()
mean = Mean()
stats = Moments()
min = MIN
max = MAX
argmin = ArgExtreme(greatest=False)
argmax = ArgExtreme(greatest=True)
any = Search(sought=True)
all = Search(sought=False)
first = First()
collect = Collect()

__all__ = [
    "Histogram",
    "LawWarning",
    "NoValueError",
    "Outline",
    "Reducer",
    "Stats",
    "Tally",
    "all",
    "any",
    "argmax",
    "argmin",
    "as_reducer",
    "by_key",
    "collect",
    "count",
    "finish",
    "first",
    "group",
    "histogram",
    "max",
    "mean",
    "min",
    "reducer",
    "stats",
    "sum",
    "top",
]
