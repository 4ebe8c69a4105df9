"""What a job's value depends on, as digests with the names by which a change is reported.

Checkpoints hold these names and digests, so changing how one is made makes earlier checkpoints unusable.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import sys
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fanfold.checkpoints.tallies import Definitions
from fanfold.compiler.snapshot import Snapshot
from fanfold.errors import CheckpointError
from fanfold.inputs.arrays import as_array
from fanfold.inputs.batches import Batches
from fanfold.inputs.keyed import in_pieces_if_spilled
from fanfold.inputs.mapped import large_memmaps, rows_in_turn
from fanfold.inputs.pieces import InPieces, Pieces
from fanfold.inputs.products import Product
from fanfold.inputs.trials import Trials
from fanfold.planning.call import Call
from fanfold.reach import Reach

_MOST_NAMED = 4


class Identity(NamedTuple):
    setting: dict[str, str]  # what the digests and the partial can be compared under
    digests: dict[str, str]
    definitions: Definitions


def refuse_iterators(inputs: Sequence[Any]) -> None:
    for number, each in enumerate(inputs, 1):
        if isinstance(each, Batches) and not isinstance(each.iterable, list | tuple):
            raise _read_once(
                number, "ff.batches of anything but a list or a tuple may not give the same again"
            )


def _read_once(number: int, cause: str) -> CheckpointError:
    return CheckpointError(
        f"checkpoint= needs inputs that can be read twice, and input {number} cannot: {cause}. "
        "Write the records to a file first."
    )


def identity_of(call: Call, inputs: Sequence[Any], pieces: Pieces | None, *, compiled: bool) -> Identity:
    """`pieces` are those of the only input in pieces, if the job has opened one."""
    reach = Reach(contents=True)
    roots = [("the mapper", call.mapper), ("the reducer", call.reducer)]
    roots += [(f"the param {name!r}", call.params[name]) for name in sorted(call.params)]
    try:
        for number, each in enumerate(map(in_pieces_if_spilled, inputs), 1):
            if isinstance(each, InPieces):
                roots.append((f"input {number}", _fingerprint(number, each, pieces, compiled)))
            else:
                roots += _of_input(f"input {number}", each, reach)
        found = [(label, reach.digest(value)) for label, value in roots]
        found += [(binding.label, binding.digest) for binding in reach.bindings()]
    except RecursionError:
        raise CheckpointError("the job reads an object that is too deeply nested for checkpoint=.") from None
    digests: dict[str, str] = {}
    for label, digest in found:
        digests[label] = digests.get(label, "") + digest.hex()  # two modules may use the same name
    setting = {"on": "a compiled device" if compiled else 'on="python"'}
    if not compiled or any(isinstance(each, FunctionType) for each in reach.definitions):
        setting["python"] = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    if not compiled:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            setting["fanfold"] = f"fanfold {importlib.metadata.version('fanfold')}"
    return Identity(setting, digests, reach.definitions)


def _fingerprint(number: int, value: InPieces, pieces: Pieces | None, compiled: bool) -> object:
    if pieces is not None:
        fingerprint = pieces.fingerprint()
    else:
        with contextlib.closing(value.open(compiled=compiled)) as own:
            fingerprint = own.fingerprint()
    if fingerprint is None:
        raise _read_once(number, "it is a pipe or a stream")
    return fingerprint


def _of_input(label: str, value: Any, reach: Reach) -> Iterator[tuple[str, Any]]:
    match value:
        case Snapshot():
            yield from _of_input(label, value.value, reach)
        case Trials():
            yield label, ("trials", value.length, value.generator)
            yield f"the seed of {label}", int(value.seed)
        case Product():
            yield label, "product"
            for number, factor in enumerate(value.inputs, 1):
                yield from _of_input(f"factor {number} of {label}", factor, reach)
        case Batches():
            yield label, ("batches", list(value.iterable))
        case np.memmap() if large_memmaps([value]):
            yield label, [reach.digest(rows) for rows in rows_in_turn(value)]
        case list() | tuple() | range():
            yield label, value
        case _:
            array = as_array(value)
            yield label, value if array is None else array


def difference(saved: dict[str, Any], identity: Identity) -> str | None:
    """Why a header is not this job's."""
    was, now = saved["setting"], identity.setting
    for name in was:
        if name in now and was[name] != now[name]:
            return f"it was saved with {was[name]}, and this is {now[name]}"
    was, now = saved["digests"], identity.digests
    # Other code names other things, and saying so would add nothing.
    changed = [label for label in now if label in was and was[label] != now[label]]
    changed = changed or [label for label in {**now, **was} if was.get(label) != now.get(label)]
    if not changed:
        return None
    if len(changed) > _MOST_NAMED:
        changed[_MOST_NAMED - 1 :] = [f"{len(changed) - _MOST_NAMED + 1} other things"]
    *others, last = changed
    return f"{', '.join(others)} and {last} have changed" if others else f"{last} has changed"
