"""The text of `Job.explain`: a job's types, what may be slow in it, and each device's code."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fanfold.compiler.frontend import Roots, Translation
from fanfold.compiler.frontend.diagnostics import excerpt
from fanfold.compiler.hints import Hint, widenings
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
from fanfold.devices.cpu.hints import hints_for
from fanfold.devices.cpu.program import CpuProgram
from fanfold.devices.protocol import Program

_PYTHON_NAMES = {Type.BOOL: "bool", Type.I64: "int", Type.F64: "float"}
_SHOWN_HINTS = 10


def explain(roots: Roots, translation: Translation, programs: Mapping[str, Program]) -> str:
    hints = widenings(translation.kernel, _has_f64(translation.emitted))
    for program in programs.values():
        if isinstance(program, CpuProgram):
            hints += hints_for(program.blueprint())
    code = (f"On {name}:\n{program.explain()}" for name, program in programs.items())
    return "\n\n".join([_describe_types(roots, translation.emitted), _describe_hints(hints), *code])


def _describe_hints(hints: Iterable[Hint]) -> str:
    """The most frequent first. A cause is given once for a line, and advice once in all."""
    by_line: dict[tuple[str, str], Hint] = {}
    for hint in sorted(hints, key=lambda hint: -hint.frequency):
        place = hint.location and f"{os.path.basename(hint.location.file)}:{hint.location.line}: "
        by_line.setdefault((place or "", hint.cause), hint)
    lines, advised = [], set()
    for (place, cause), hint in list(by_line.items())[:_SHOWN_HINTS]:
        lines += [f"{place}{cause}", *(excerpt(hint.location) if hint.location else ())]
        if hint.advice not in advised:
            lines += textwrap.wrap(hint.advice, 100, initial_indent="  ", subsequent_indent="  ")
            advised.add(hint.advice)
    if len(by_line) > _SHOWN_HINTS:
        lines.append(f"and {len(by_line) - _SHOWN_HINTS} more")
    return "What may be slow:\n" + textwrap.indent("\n".join(lines or ["nothing was noticed"]), "  ")


def _has_f64(layout: Layout | None) -> bool:
    match layout:
        case ScalarLayout(type) | ArrayLayout(type):
            return type is Type.F64
        case TupleLayout(items) | DictLayout(_, items):
            return any(map(_has_f64, items))
    return False


def _describe_types(roots: Roots, emitted: Layout | None) -> str:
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
