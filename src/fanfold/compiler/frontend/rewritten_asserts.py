"""pytest rewrites a test module's asserts into calls that explain them. They compile to plain asserts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fanfold.compiler.frontend.symbols import Dict, Known, Symbol
from fanfold.compiler.frontend.text import formatted
from fanfold.compiler.frontend.trace import Trace

_MESSAGE = "the message of an assert"
_NO_TEXT = Known("")


def explain(trace: Trace, function: Any, arguments: Sequence[Symbol]) -> Symbol | None:
    """The result of one of those calls, or None if this is some other call."""
    if function is locals and trace.frame and "@pytest_ar" in trace.frame.function.owner.value.__globals__:
        return Dict((), ())
    if getattr(function, "__module__", None) not in ("_pytest.assertion.rewrite", "_pytest.assertion.util"):
        return None
    if function.__name__.endswith("format_assertmsg"):
        trace.state[_MESSAGE] = formatted(trace, arguments[0])
    if function.__name__.endswith("format_explanation"):
        return trace.state.pop(_MESSAGE, _NO_TEXT)
    return _NO_TEXT
