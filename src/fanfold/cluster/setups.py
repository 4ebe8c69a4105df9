"""A job as the caller describes it to the ranks."""

from __future__ import annotations

from typing import Any, NamedTuple

from fanfold.devices.python.briefing import Briefing
from fanfold.inputs.files.paths import File


class Setting(NamedTuple):
    on: Any
    positions: int | None  # for each rank, about
    files: tuple[File, ...]
    variables: dict[str, str | None]


class CompiledSetup(NamedTuple):
    setting: Setting
    kernel: int
    arguments: list[Any]  # None for each that comes of the input


class PlainSetup(NamedTuple):
    setting: Setting
    briefing: Briefing
    modules: int
    constants: dict[str, int]
    types: tuple[str, ...]


class StandIn(Exception):
    """For an exception class of the user's. Its first argument says which."""


def stand_in_for(name: str, number: int) -> type:
    return type(name, (Exception,), {"__new__": lambda _, *arguments: StandIn(number, *arguments)})
