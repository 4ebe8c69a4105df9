"""The host's side of a sink: its buffers, and what becomes of them around each launch.

A launch is a transaction. Where it may have to be undone, the order is

    before, save, arguments, the kernel, and then either `after` or: restore, make_room, and again

and the kernel has ended before `after` or `restore`. Otherwise it is `before`, `arguments`, the kernel and
`after`, and the kernel may only have been queued. All work on buffers goes through the same queue, in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fanfold.devices.gpu.codegen.sinks import Shape
from fanfold.devices.gpu.runtime.streams import Extent
from fanfold.partials.formats import Part


@dataclass(frozen=True)
class Launch:
    start: int
    stop: int
    groups: int
    shape: Shape

    @property
    def tiles(self) -> range:
        """Tile t starts at position t * shape.tile."""
        return range(self.start // self.shape.tile, -(-self.stop // self.shape.tile))


class Tally:
    may_run_out = False  # whether its sink calls `out_of_room`

    def most_positions(self) -> int | None:
        """That the next launch may have."""
        return None

    def before(self, launch: Launch) -> None:
        pass

    def save(self) -> None:
        """Remember the state, on the device."""
        raise NotImplementedError

    def arguments(self, launch: Launch) -> Sequence[Any]:
        """A buffer or a NumPy scalar for each parameter that its sink added, in order."""
        raise NotImplementedError

    def results(self, launch: Launch) -> list[Extent]:
        """What it is likely to read once the kernel has ended, for a caller that will fetch that."""
        return []

    def after(self, launch: Launch) -> None:
        """The launch counts. If the accumulators all stopped, it may have skipped records."""

    def restore(self) -> None:
        """Go back to the saved state, noting first whether it was this that ran out of room."""
        raise NotImplementedError

    def make_room(self, force: bool = False) -> bool:
        """If this ran out, grow or set data aside. If no tally can, fewer positions are tried.

        A launch of one position has to `force` it past its share of the memory.
        """
        return False

    def drain(self) -> dict[int, Part]:
        """A part for each accumulator that it serves, by place in the kernel. It is then empty."""
        raise NotImplementedError
