"""The two sides of an accumulator: the code that feeds it, and the host's reader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fanfold.devices.cpu.frame import Memory
from fanfold.partials.formats import Part
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.devices.cpu.codegen.gang import Gang, Routine
    from fanfold.devices.cpu.codegen.words import Word


@dataclass(frozen=True)
class Owner:
    """What an accumulator knows of the dictionary that owns it."""

    count_slot: int
    credit_slot: int
    cells: int  # for each of the dictionary's keys

    def keys_in_use(self, frame: Word) -> Word:
        return frame.slot(self.count_slot).load("i64") * self.cells

    def charge(self, frame: Word, size: Word) -> None:
        frame.slot(self.credit_slot).update(lambda credit: credit - size)


class Tally:
    """Reads one accumulator's state in one frame."""

    def follow(self, leader: Tally) -> None:
        """Is given the tally of its feeder's leader."""
        raise NotImplementedError

    def before_feed(self) -> None:
        pass

    def after_feed(self, start: int) -> None:
        pass

    def error(self) -> BaseException | None:
        """What went wrong when the kernel called on the host."""
        return None

    def drain(self) -> Part:
        raise NotImplementedError

    def size(self, keys: int) -> int:
        """For an owned accumulator: the bytes that it holds, with so many keys in use."""
        raise NotImplementedError

    def cut(self, keys: int) -> Part:
        """For an owned accumulator: drains only the keys in use, and gives its memory back."""
        raise NotImplementedError


class Feeder:
    """A `Sink` that the host can drain. Making one reserves its slots, whether or not code is written."""

    leader: Feeder | None = None  # an earlier feeder, whose memory this one shares

    def begin(self, routine: Routine, width: int) -> None:
        pass

    def emit(self, gang: Gang, key: Word | None, values: Sequence[Word]) -> None:
        raise NotImplementedError

    def finish(self, routine: Routine) -> None:
        pass

    def open(self, memory: Memory) -> Tally:
        raise NotImplementedError


def open_feeders(feeders: Sequence[Feeder], memory: Memory) -> dict[Feeder, Tally]:
    """Of any kind but a dictionary."""
    opened = {feeder: feeder.open(memory) for feeder in feeders}
    for feeder, tally in opened.items():
        if feeder.leader is not None:
            tally.follow(opened[feeder.leader])
    return opened
