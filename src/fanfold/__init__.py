"""Map-reduce for Python, compiled, with exact and reproducible results."""

from typing import TYPE_CHECKING

from fanfold import lazy
from fanfold.cluster.target import mpi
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
from fanfold.inputs.products import product
from fanfold.inputs.trials import trials
from fanfold.job import Job, mapreduce
from fanfold.reducers import (
    NoValueError,
    Reducer,
    Stats,
    all,
    any,
    argmax,
    argmin,
    collect,
    count,
    first,
    max,
    mean,
    min,
    stats,
    sum,
)
from fanfold.scheduling.report import Report, Result

# Most programs use few of these, and together they would double the time that importing takes.
if TYPE_CHECKING:
    from fanfold import math
    from fanfold.devices.fpga.device import fpga
    from fanfold.inputs.constants import const
    from fanfold.inputs.files.named import lines, text
    from fanfold.inputs.tables.table import table
    from fanfold.library.patterns import Patterns, patterns
    from fanfold.reducers import Histogram, LawWarning, by_key, group, histogram, reducer, top
    from fanfold.results import KeyedResult
else:
    lazy.load_on_demand(
        globals(),
        {
            "fanfold.math": ["math"],
            "fanfold.devices.fpga.device": ["fpga"],
            "fanfold.inputs.constants": ["const"],
            "fanfold.inputs.files.named": ["lines", "text"],
            "fanfold.inputs.tables.table": ["table"],
            "fanfold.library.patterns": ["Patterns", "patterns"],
            "fanfold.reducers": ["Histogram", "LawWarning", "by_key", "group", "histogram", "reducer", "top"],
            "fanfold.results": ["KeyedResult"],
        },
    )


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
