"""Map-reduce for Python, compiled, with exact and reproducible results."""

from fanfold import math
from fanfold.cluster.target import mpi
from fanfold.devices.fpga.device import fpga
from fanfold.devices.selection import cpu, cuda, opencl, python
from fanfold.errors import (
    ArgumentError,
    CheckpointError,
    CompileError,
    DeviceError,
    DeviceWarning,
    Error,
    InputError,
    MissingExtraError,
    MissingFileError,
    ServerError,
    SpillError,
)
from fanfold.inputs.batches import batches
from fanfold.inputs.constants import const
from fanfold.inputs.files.named import lines, text
from fanfold.inputs.products import product
from fanfold.inputs.tables.table import table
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
    group,
    histogram,
    max,
    mean,
    min,
    reducer,
    stats,
    sum,
    top,
)
from fanfold.results import KeyedResult
from fanfold.scheduling.report import Report, Result

__all__ = [
    "ArgumentError",
    "CheckpointError",
    "CompileError",
    "DeviceError",
    "DeviceWarning",
    "Error",
    "Histogram",
    "InputError",
    "Job",
    "KeyedResult",
    "LawWarning",
    "MissingExtraError",
    "MissingFileError",
    "NoValueError",
    "Patterns",
    "Reducer",
    "Report",
    "Result",
    "ServerError",
    "SpillError",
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
    "cuda",
    "first",
    "fpga",
    "group",
    "histogram",
    "lines",
    "mapreduce",
    "math",
    "max",
    "mean",
    "min",
    "mpi",
    "opencl",
    "patterns",
    "product",
    "python",
    "reducer",
    "stats",
    "sum",
    "table",
    "text",
    "top",
    "trials",
]
