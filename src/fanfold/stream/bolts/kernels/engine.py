"""What runs a batch: the steps before and on the device, which overlap from one batch to the next."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fanfold.stream.failures import Failure
from fanfold.stream.values import Values, concatenate, select


@dataclass
class Outcome:
    """Places are those of tuples in the batch."""

    parts: list[tuple[NDArray[np.intp], Values]] = field(default_factory=list)  # outputs and their parents
    failures: list[Failure] = field(default_factory=list)
    refusal: BaseException | None = None  # if the kernel could take none of the tuples, why not

    def outputs(self) -> tuple[NDArray[np.intp], Values]:
        """In order of parent."""
        parts = [part for part in self.parts if len(part[0])]
        if len(parts) <= 1:
            return parts[0] if parts else (np.zeros(0, np.intp), [])
        parents = np.concatenate([parents for parents, _ in parts])
        order = np.argsort(parents, kind="stable")
        return parents[order], select(concatenate([values for _, values in parts]), order)


class Engine(Protocol):
    def set_params(self, params: Mapping[str, Any]) -> None:
        """Replace these, from the next batch that runs. They stay on the device. Raises ff.Error if unfit."""

    def pack(self, values: Values) -> Any:
        """On the task's thread, while the batch before is running."""

    def run(self, packed: Any) -> Outcome: ...

    def close(self) -> None: ...
