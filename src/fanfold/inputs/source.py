"""The one thing that every input becomes, and inputs walked side by side."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from fanfold.errors import InputError
from fanfold.structs import dataclass

# The type of the records of an empty list.
UNKNOWN = "unknown"


class Source(Protocol):
    @property
    def length(self) -> int | None:
        """How many records there are. None means as many as are asked for."""

    @property
    def types(self) -> tuple[str, ...]:
        """The type of each argument that a record fills, in words."""

    def record(self, position: int) -> tuple[Any, ...]:
        """The mapper's arguments, for a position in range.

        This is kernel language: it is compiled into the mapper, or called as it is by `on="python"`.
        """


@dataclass(eq=False)  # not frozen, which would slow every brief job
class SideBySide:
    sources: tuple[Source, ...]
    length: int | None

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(name for source in self.sources for name in source.types)

    def record(self, position: int) -> tuple[Any, ...]:
        arguments: tuple[Any, ...] = ()
        for source in self.sources:
            arguments = arguments + source.record(position)
        return arguments


def side_by_side(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    length = sources[0].length
    for source in sources[1:]:
        if source.length != length:
            length = common_length([source.length for source in sources])
    return SideBySide(tuple(sources), length)


def common_length(lengths: Iterable[int | None]) -> int | None:
    known = [length for length in lengths if length is not None]
    if not known:
        return None
    if min(known) != max(known):
        raise InputError(
            f"the inputs have unequal lengths: {', '.join(map(str, known))}. Inputs are walked side by side; "
            "pass an array that every record needs in params, or use ff.product for every combination."
        )
    return known[0]


class Whole(ABC):
    """An input of fanfold's own making, which knows its source."""

    @abstractmethod
    def source(self, compiled: bool) -> Source: ...


@dataclass(frozen=True)
class Made(Whole):
    made: Source

    def source(self, compiled: bool) -> Source:
        return self.made
