"""Removes the wires that only pass a value along, which would be half of a module."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from fanfold.devices.fpga.verilog.expressions import span

_NAME = re.compile(r"(?<![\w.'])[A-Za-z]\w*_\d+\b")
_INDEXED = re.compile(r"\b(\w+)\[")
_LONGEST = 200


def inlined(wires: Mapping[str, str], text: str) -> tuple[dict[str, str], str]:
    """The wires that are still needed, with their expressions, and the text that uses them.

    An expression takes its wire's place if it is a mere name, or is short and used once.
    """
    uses: Counter[str] = Counter()
    indexed: set[str] = set()
    pending = [text]
    while pending:
        expression = pending.pop()
        indexed.update(_INDEXED.findall(expression))
        for name in _NAME.findall(expression):
            if name in wires:
                uses[name] += 1
                if uses[name] == 1:
                    pending.append(wires[name])

    kept: dict[str, str] = {}
    replacements: dict[str, str] = {}

    def replace(found: re.Match[str]) -> str:
        name = found[0]
        if name in wires and name not in replacements:
            replacements[name] = name
            alias = wires[name] if wires[name].isidentifier() else None
            if alias is not None:
                uses[alias] += uses[name] - 1
                indexed.update([alias] * (name in indexed))
            expression = _NAME.sub(replace, wires[name])
            if alias or (uses[name] == 1 and name not in indexed and len(expression) <= _LONGEST):
                replacements[name] = expression
            else:
                kept[name] = expression
        return replacements.get(name, name)

    return kept, _NAME.sub(replace, text)


def declared_in_order(wires: Mapping[str, str], widths: Mapping[str, int]) -> list[str]:
    """A wire is declared with its value, unless an earlier one reads some of its bits."""
    lines, declared = [], set()
    for name, expression in wires.items():
        for other in _NAME.findall(expression):
            if other in wires and other not in declared:
                lines.append(f"wire {span(widths[other])}{other};")
                declared.add(other)
        lines.append(
            f"{'assign ' if name in declared else 'wire ' + span(widths[name])}{name} = {expression};"
        )
        declared.add(name)
    return lines
