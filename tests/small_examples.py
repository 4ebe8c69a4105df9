"""The examples, at sizes that any device runs quickly."""

import importlib
import sys
from pathlib import Path
from unittest import mock

_STREAMS = {"matrix_stream", "plate_query"}  # whose jobs are batches, cut differently in each run
# These add no kind of job to the rest, and would add much to a GPU driver's time compiling.
_REPEATS = {"basket_option", "messy_exports", "peak_fit"}
NAMES = sorted(
    {path.stem for path in (Path(__file__).parents[1] / "examples").glob("*.py")} - _STREAMS - _REPEATS
)
_SIZES = {
    "asian_option": (2**13, 2**13),
    "bellman_ford": (300,),
    "bootstrap": (500, 100),
    "dot": (2**16,),
    "european_option": (2**16,),
    "graph_transpose": (1000,),
    "histogram": (2**16,),
    "kmeans": (20_000,),
    "likelihood": (20_000,),
    "matrix_matrix": (80,),
    "matrix_vector": (20, 4096),
    "muon_pairs": (2000,),
    "nbody": (1024,),
    "pagerank": (500, 3),
    "pi": (2**16,),
    "random_dot": (2**16,),
    "rc4_search": (2**13,),
    "rejection_sampler": (2**13,),
    "stencil": (82,),
    "tpch": (20_000,),
}


def run_example(name):
    """It checks its own answer."""
    with mock.patch.object(sys, "argv", [name]):
        importlib.import_module(f"examples.{name}").main(*_SIZES.get(name, ()))
