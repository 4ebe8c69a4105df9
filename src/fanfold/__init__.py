"""Map-reduce for Python, compiled, with exact and reproducible results."""

from fanfold import math
from fanfold.devices.selection import cpu, python
from fanfold.errors import ArgumentError, CompileError, DeviceError, Error, InputError, MissingFileError
from fanfold.inputs.batches import batches
from fanfold.inputs.constants import const
from fanfold.inputs.files.lines import lines
from fanfold.inputs.files.text import text
from fanfold.inputs.products import product
from fanfold.inputs.trials import trials
from fanfold.job import Job, mapreduce
from fanfold.library.patterns import Patterns, patterns
from fanfold.reducers import (
    Histogram,
    LawWarning,
    NoValueError,
    Reducer,
    Stats,
    all,
    any,
    argmax,
    argmin,
    by_key,
    collect,
    count,
    first,
    histogram,
    max,
    mean,
    min,
    reducer,
    stats,
    sum,
    top,
)
from fanfold.scheduling.report import Report, Result

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Error",
    "Histogram",
    "InputError",
    "Job",
    "LawWarning",
    "MissingFileError",
    "NoValueError",
    "Patterns",
    "Reducer",
    "Report",
    "Result",
    "Stats",
    "all",
    "any",
    "argmax",
    "argmin",
    "batches",
    "by_key",
    "collect",
    "const",
    "count",
    "cpu",
    "first",
    "histogram",
    "lines",
    "mapreduce",
    "math",
    "max",
    "mean",
    "min",
    "patterns",
    "product",
    "python",
    "reducer",
    "stats",
    "sum",
    "text",
    "top",
    "trials",
]
