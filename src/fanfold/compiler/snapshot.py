"""What `ff.const` returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A value that never changes. Its numbers fold into the kernel; its arrays are read-only copies."""

    value: Any
