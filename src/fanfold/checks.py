"""Checks of the options that users give to reducers, devices, clusters and streams alike."""

from typing import Any

import numpy as np

from fanfold.errors import ArgumentError, InputError


def positive_integer(number: Any, what: str, limit: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int | np.integer):
        raise ArgumentError(f"{what} must be an integer, not {number!r}")
    if not 1 <= number <= limit:
        raise InputError(f"{what} must be from 1 to {limit:,}, not {number:,}")
    return int(number)
