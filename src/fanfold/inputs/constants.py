"""`ff.const`: a snapshot of a param or an input."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from fanfold.compiler.snapshot import NumberSnapshot, Snapshot, unchanging
from fanfold.errors import ArgumentError
from fanfold.inputs.arrays import as_array
from fanfold.inputs.batches import Batches
from fanfold.inputs.missing import refuse_masked
from fanfold.inputs.pieces import InPieces
from fanfold.inputs.tables.table import Table


def const(value: Any) -> Snapshot:
    """An immutable, deep copy of a param or an input. Its numbers are compiled into the kernel."""
    if isinstance(value, Snapshot):
        return value
    if isinstance(value, Batches):
        raise ArgumentError("ff.const cannot hold ff.batches. Concatenate the batches into one array.")
    if isinstance(value, Table):
        from fanfold.inputs.tables.held import held  # loads pyarrow

        return Snapshot(held(value))
    if isinstance(value, InPieces):
        raise ArgumentError("ff.const cannot hold ff.lines or ff.text. Pass it a list of the lines.")
    if not isinstance(value, np.generic | bytes) and (array := as_array(value)) is not None:
        value = array
    copies: dict[int, Any] = {}
    try:
        snapshot = copy.deepcopy(value, copies)
    except TypeError as error:
        raise ArgumentError(f"ff.const cannot copy this {type(value).__name__}: {error}") from error
    for part in copies.values():
        if isinstance(part, np.ndarray):
            refuse_masked(part)
            part.flags.writeable = False
            unchanging(part)
    is_number = isinstance(snapshot, int | float | np.number | np.bool_)
    return NumberSnapshot(snapshot) if is_number else Snapshot(snapshot)
