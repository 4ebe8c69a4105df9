"""Finding the topology that a Python file defines."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from fanfold.errors import InputError, MissingFileError
from fanfold.stream.topology import Topology

# The same in every process, so that the file's classes can be pickled.
MODULE = "__topology__"


def load_topology(path: Path, arguments: Sequence[str] = ()) -> Topology:
    """Run the file as a script is, but not as `__main__`. It has one Topology, or one named `topology`."""
    if not path.is_file():
        raise MissingFileError(f"there is no file {str(path)!r}.")
    loader = importlib.machinery.SourceFileLoader(MODULE, str(path))
    spec = importlib.util.spec_from_file_location(MODULE, path, loader=loader)
    assert spec is not None
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    loader.exec_module(module)
    found = {name: value for name, value in vars(module).items() if isinstance(value, Topology)}
    if "topology" in found or len(found) == 1:
        return found.get("topology") or found.popitem()[1]
    problem = f"has several topologies, {', '.join(found)}" if found else "has no topology"
    raise InputError(
        f"{path} {problem}. Give one the name `topology`, outside any function or __main__ block."
    )
