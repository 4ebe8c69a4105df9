"""The two sides of an accumulator: the code that feeds it, and the host's reader."""

from __future__ import annotations

from collections.abc import Sequence

from fanfold.devices.cpu.codegen.gang import Gang, Routine
from fanfold.devices.cpu.codegen.words import Word
from fanfold.devices.cpu.frame import Memory
from fanfold.partials.formats import Part


class Tally:
    """Reads one accumulator's state in one frame."""

    def before_feed(self) -> None:
        pass

    def after_feed(self, start: int) -> None:
        pass

    def drain(self) -> Part:
        raise NotImplementedError


class Feeder:
    """A `Sink` that the host can drain. Making one reserves its slots, whether or not code is written."""

    def begin(self, routine: Routine, width: int) -> None:
        pass

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        raise NotImplementedError

    def finish(self, routine: Routine) -> None:
        pass

    def open(self, memory: Memory) -> Tally:
        raise NotImplementedError
