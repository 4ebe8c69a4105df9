"""A histogram in matplotlib."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import ArgumentError, InputError
from fanfold.extras import missing
from fanfold.results.histogram import Histogram, axes_of


def plot(histogram: Histogram, ax: Any, errors: bool, style: dict[str, Any]) -> Any:
    axes = axes_of(histogram)
    if len(axes) > 2 or (len(axes) == 2 and histogram.values.ndim > 2):
        raise InputError(
            f"plot() draws one axis or two, and these values have the shape {histogram.values.shape}. "
            "Choose or sum over the others, and give that to matplotlib with the edges."
        )
    if errors and len(axes) == 2:
        raise ArgumentError("errors=True is for a histogram of one axis.")
    bins, edges = zip(*map(_finite, axes), strict=True)
    values, variances = histogram.values[..., *bins], histogram.variances[..., *bins]
    ax = _current_axes() if ax is None else ax
    if len(axes) == 2:
        ax.figure.colorbar(ax.pcolormesh(*edges, values.T, **style), ax=ax)
        return ax
    centres = edges[0][:-1] / 2 + edges[0][1:] / 2
    for key in np.ndindex(values.shape[:-1]):
        label = {"label": ", ".join(map(str, key))} if key else {}
        steps = ax.stairs(values[key], edges[0], **{**label, **style})
        if errors:
            colour = "black" if steps.get_fill() else steps.get_edgecolor()
            ax.errorbar(centres, values[key], np.sqrt(variances[key]), fmt="none", ecolor=colour)
    return ax


def _finite(edges: NDArray[Any]) -> tuple[slice, NDArray[Any]]:
    """The bins that can be drawn, and their edges."""
    places = np.flatnonzero(np.isfinite(edges))
    if len(places) < 2:
        raise InputError("every bin of this histogram is infinitely wide, so there is nothing to plot.")
    return slice(places[0], places[-1]), edges[places]


def _current_axes() -> Any:
    try:
        return importlib.import_module("matplotlib.pyplot").gca()
    except ImportError as error:
        raise missing("plots", "plot() needs matplotlib") from error
