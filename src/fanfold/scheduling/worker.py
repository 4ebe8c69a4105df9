"""One accumulator of a device, and the thread's worth of state that goes with it."""

from __future__ import annotations

import ctypes
from typing import Generic

from fanfold.devices.protocol import Accumulator
from fanfold.scheduling.pace import Pace
from fanfold.scheduling.work import Loaded, P


class Worker(Generic[P]):
    __slots__ = ("accumulator", "cancel", "device", "pace", "program", "start")

    def __init__(self, loaded: Loaded[P], pace: Pace) -> None:
        self.device, self.program = loaded
        self.pace = pace
        self.cancel = ctypes.c_int32()
        self.accumulator: Accumulator[P] | None = None
        self.start = 0  # of its latest span

    def opened(self) -> Accumulator[P]:
        if self.accumulator is None:
            self.accumulator = self.program.open(self.cancel)
        return self.accumulator
