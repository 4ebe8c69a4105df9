"""What `ff.histogram` gives."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.intrinsics import host_only
from fanfold.results.comparing import same


class Histogram(NamedTuple):
    """What `ff.histogram` gives. With several axes, `edges` is a tuple of arrays."""

    values: NDArray[Any]  # counts, or sums of weights
    variances: NDArray[np.float64]  # sums of squared weights
    edges: Any
    underflow: Any
    overflow: Any
    nan: Any

    def to_numpy(self) -> tuple[NDArray[Any], Any]:
        """The values and the edges, as `np.histogram` gives them or, for several axes, `np.histogramdd`."""
        return self.values, self.edges

    def plot(self, ax: Any = None, *, errors: bool = False, **style: Any) -> Any:
        """Draws it on matplotlib's current axes, or on `ax`, and returns them.

        One axis gives steps, with bars of one standard deviation if `errors`; two give a colour map.
        `style` goes to `Axes.stairs` or `Axes.pcolormesh`.
        """
        from fanfold.results.plotting import plot

        return plot(self, ax, errors, style)

    @host_only
    def __eq__(self, other: object) -> bool:
        return same(self, other) if isinstance(other, tuple) else NotImplemented

    @host_only
    def __ne__(self, other: object) -> bool:
        return not same(self, other) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        with np.printoptions(threshold=12, edgeitems=3):
            shown = [name for name in self._fields if name != "variances"]
            return f"Histogram({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def __str__(self) -> str:
        from fanfold.results.sketches import histogram_text

        return histogram_text(self)

    def _repr_html_(self) -> str:
        from fanfold.results.sketches import histogram_html

        return histogram_html(self)

    def _brief(self) -> str:
        from fanfold.results.sketches import title_of

        return title_of(self)


def axes_of(histogram: Histogram) -> tuple[NDArray[Any], ...]:
    """The edges of each axis. Any axes that `values` has before these are those of `keys=`."""
    return histogram.edges if isinstance(histogram.edges, tuple) else (histogram.edges,)
