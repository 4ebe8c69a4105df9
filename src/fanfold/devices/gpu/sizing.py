"""How many groups and positions a launch has."""

from __future__ import annotations

import functools

from fanfold.compiler import survey
from fanfold.devices.gpu.codegen.blueprint import Blueprint
from fanfold.devices.gpu.codegen.sinks import MAX_LAUNCH, Sink
from fanfold.devices.gpu.codegen.storage import Home
from fanfold.devices.gpu.runtime.context import Context

# Long enough to hide a launch's cost, and far below the 2 s at which a display's watchdog ends one.
LAUNCH_SECONDS = 0.05
_GROWTH = 8  # the first records may be no guide to the rest
_GUESSED_UNIT_WORK = 1 << 26  # statements that a slow multiprocessor runs in that time
_EMIT_WORK = 32
_MOST_TRUSTED = 16  # times the guess, for a job's first launch: other params may make records far heavier


def scratch_budget(context: Context) -> int:
    """The bytes of global memory for threads' large locals, and as many again for their new text."""
    return min(context.memory.limit // 16, context.capabilities.max_buffer_bytes)


@functools.lru_cache(256)
def _measured(blueprint: Blueprint[Sink], context: Context) -> list[float]:
    """One number: the positions that fitted a launch when the kernel last ran."""
    return [0.0]


class LaunchSizes:
    """As many groups as the device runs at once, and as many waves of them as fit the time."""

    def __init__(self, blueprint: Blueprint[Sink], context: Context, resident: int) -> None:
        group_bytes = blueprint.storage.bytes_at(Home.INTERLEAVED) * blueprint.shape.threads
        self.groups = max(min(resident, scratch_budget(context) // max(group_bytes, 1)), 1)
        self.wave = self.groups * blueprint.shape.tile
        work = survey.work(blueprint.kernel.body.statements) + _EMIT_WORK * (
            len(blueprint.kernel.accumulators) + 1
        )
        guess = context.capabilities.units * _GUESSED_UNIT_WORK / work
        self._measured = _measured(blueprint, context)
        self._positions = min(max(self._measured[0], guess), guess * _MOST_TRUSTED)

    def positions(self) -> int:
        """Fewer than a wave would take as long as one."""
        return max(int(min(self._positions, MAX_LAUNCH)) // self.wave, 1) * self.wave

    def measure(self, positions: int, seconds: float) -> None:
        fitting = positions * LAUNCH_SECONDS / max(seconds, 1e-6)
        if seconds > LAUNCH_SECONDS:
            self._positions = fitting
        else:  # a short launch is mostly overhead, so it is no reason to shrink
            self._positions = max(self._positions, min(fitting, positions * _GROWTH))
        self._measured[0] = self._positions
