"""The device, which loads a job in this process or makes it ready for others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.devices.python.plain import PythonProgram, plain_program
from fanfold.inputs.source import Source
from fanfold.reducers import Reducer
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.devices.python.remote import RemoteProgram


@dataclass(frozen=True)
class Python:
    """Unlike other devices, it takes the mapper itself rather than a kernel, and drains tallies."""

    processes: int = 1
    name = "python"

    def load(
        self, mapper: Callable[..., Any], reducer: Reducer, source: Source, params: Mapping[str, Any]
    ) -> PythonProgram | RemoteProgram:
        program = plain_program(mapper, reducer, source, params)
        if self.processes == 1:
            return program
        from fanfold.devices.python.remote import RemoteProgram  # loads loky and cloudpickle

        return RemoteProgram(program, self.processes)
