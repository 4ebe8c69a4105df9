"""All that the driver needs of a way to reach the top level."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Outgrown(Exception):
    """A quicker simulation is now worth its build. Connect again, and repeat the run."""


class Bus(Protocol):
    """Any method may raise DeviceError."""

    name: str  # for messages
    receives: bool  # whether results should come by the output stream, and not by the RESULT register
    user: object  # for drivers, to see whether another has changed the registers

    def read(self, address: int, count: int, repeat: bool = False) -> NDArray[np.uint32]:
        """Consecutive registers, or with `repeat` the same one again and again."""

    def write(self, address: int, words: NDArray[np.uint32], repeat: bool = False) -> None: ...

    def send(self, beats: NDArray[np.uint8]) -> None:
        """Rows for the input stream, in place of any that it has not taken. They go as time passes."""

    def wait(self) -> None:
        """Lets the design run, until it needs attention or for some milliseconds. May raise Outgrown."""

    def receive(self) -> NDArray[np.uint32]:
        """The whole beats that have come by the output stream since the last call."""
