"""The partial of a job in plain Python, which can hold any object and so is a pickle."""

from __future__ import annotations

import io
import os
import pickle
import stat
from collections import Counter
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fanfold.checkpoints.container import START_AFRESH, Frame
from fanfold.devices.python import Tallied
from fanfold.errors import CheckpointError

Definitions = Sequence[type | FunctionType]


def _by_name(definitions: Definitions) -> dict[tuple[str, int], Any]:
    """The job's own functions and classes are only referred to, so lambdas and local classes will do."""
    counts: Counter[str] = Counter()
    named = {}
    for each in definitions:
        named[each.__name__, counts[each.__name__]] = each
        counts[each.__name__] += 1
    return named


def _defined(name: str, number: int) -> Any:
    raise pickle.UnpicklingError("only the job that saved this pickle can read it")


def frame_of(tallied: Tallied, definitions: Definitions) -> Frame:
    names = {id(each): name for name, each in _by_name(definitions).items()}

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            return (_defined, names[id(value)]) if id(value) in names else NotImplemented

    file = io.BytesIO()
    try:
        Pickler(file, protocol=5).dump(tallied)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise CheckpointError(
            f"what the mapper has emitted cannot be saved in a checkpoint: {error}."
        ) from None
    return Frame({"kind": "pickle"}, [np.frombuffer(file.getbuffer(), np.uint8)])


def check_trusted(path: str, status: os.stat_result) -> None:
    """Loading a pickle runs whatever code its author chose."""
    if not hasattr(os, "geteuid"):
        cause = "this system does not say who can write it"
    elif status.st_uid != os.geteuid():
        cause = "it belongs to another user"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        cause = "other users can write it (if you trust it, use chmod go-w)"
    else:
        return
    raise CheckpointError(f"the checkpoint {path} holds a pickle, and is not loaded because {cause}.")


def tallied_from(path: str, frame: Frame, definitions: Definitions) -> Tallied:
    named = _by_name(definitions)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == (__name__, _defined.__name__):
                return lambda *key: named[key]
            return super().find_class(module, name)

    try:
        tallied: Tallied = Unpickler(io.BytesIO(frame.arrays[0].data)).load()
    except Exception as error:
        raise CheckpointError(
            f"the checkpoint {path} cannot be unpickled: {error}. {START_AFRESH}"
        ) from error
    return tallied
