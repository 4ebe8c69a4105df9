"""Verilog identifiers, made from the names that users and designs chose."""

from __future__ import annotations

import functools
import re
from collections import Counter


@functools.lru_cache(4096)
def identifier(name: str) -> str:
    """With only ASCII letters, digits and single underscores, and a letter first."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48].rstrip("_")
    return plain if plain[:1].isalpha() else f"v{plain}"


class Names:
    """Every name ends in a number, so none is a keyword of any Verilog, or of C++."""

    def __init__(self, reserved: set[str]) -> None:
        self._reserved = reserved
        self._counts: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        stem = identifier(hint)
        while True:
            name = f"{stem}_{self._counts[stem]}"
            self._counts[stem] += 1
            if name not in self._reserved:
                return name
