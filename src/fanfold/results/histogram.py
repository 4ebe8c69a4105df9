"""What `ff.histogram` gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Histogram(NamedTuple):
    """What `ff.histogram` gives. With several axes, `edges` is a tuple of arrays."""

    values: NDArray[Any]  # counts, or sums of weights
    variances: NDArray[np.float64]  # sums of squared weights
    edges: Any
    underflow: Any
    overflow: Any
    nan: Any

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, edgeitems=3):
            shown = [name for name in self._fields if name != "variances"]
            return f"Histogram({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
