"""What the code generator had to do slowly, noted as it writes, for `Job.explain`."""

from __future__ import annotations

import enum
from dataclasses import field

from fanfold.compiler import ir
from fanfold.structs import dataclass


class Cost(enum.Enum):
    GATHER = enum.auto()
    STRIDE = enum.auto()  # a gather of elements that are evenly spaced
    SCATTER = enum.auto()
    DIVERGENT_LOOP = enum.auto()
    CHECK = enum.auto()


@dataclass
class Remarks:
    writing: ir.Statement | None = None
    noted: dict[tuple[Cost, ir.Statement], None] = field(default_factory=dict)

    def note(self, cost: Cost) -> None:
        """Of the statement that is being written."""
        if self.writing is not None:
            self.noted[cost, self.writing] = None
