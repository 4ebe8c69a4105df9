"""The types of a job's arguments and values, as `Job.explain` shows them."""

from __future__ import annotations

from typing import Any

import numpy as np

from fanfold.compiler.frontend import Roots
from fanfold.compiler.snapshot import Snapshot
from fanfold.compiler.types import (
    ArrayLayout,
    DictLayout,
    Layout,
    ScalarLayout,
    StandInLayout,
    TextLayout,
    TupleLayout,
    Type,
)

_PYTHON_NAMES = {Type.BOOL: "bool", Type.I64: "int", Type.F64: "float"}


def describe_types(roots: Roots, emitted: Layout | None) -> str:
    rows = [("arguments", ", ".join(roots.source.types))]
    if roots.params:
        rows.append(("params", ", ".join(f"{name}: {_type_of(each)}" for name, each in roots.params.items())))
    rows.append(("emits", "nothing" if emitted is None else _describe(emitted)))
    rows.append(("reducer", repr(roots.reducer)))
    return "\n".join(["Types:", *(f"  {label:10} {text}" for label, text in rows)])


def _describe(layout: Layout) -> str:
    match layout:
        case ScalarLayout(type, weak):
            return _PYTHON_NAMES[type] if weak else type.value
        case TextLayout(cls):
            return cls.__name__
        case StandInLayout(_, cls):
            return str(getattr(cls, "stands_for", cls).__name__)
        case ArrayLayout(type, shape):
            return f"{type.value}{list(shape)}"
        case TupleLayout(items, cls):
            return f"{cls.__name__}[{', '.join(map(_describe, items))}]"
        case DictLayout(keys, items):
            entries = (f"{key!r}: {_describe(item)}" for key, item in zip(keys, items, strict=True))
            return f"{{{', '.join(entries)}}}"


def _type_of(value: Any) -> str:
    match value:
        case Snapshot():
            return f"const {_type_of(value.value)}"
        case np.ndarray():
            return f"{value.dtype}{list(value.shape)}"
    return type(value).__name__
