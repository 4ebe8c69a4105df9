"""A histogram at a glance, with no plotting library: as bars of text, and as SVG for a notebook."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.results.brief import brief, counted, rounded
from fanfold.results.histogram import Histogram, axes_of
from fanfold.results.sheets import MOST_ROWS, Sheet, paragraph

_BAR = 40  # characters
_MOST_STEPS = 240
_MOST_SQUARES = 40  # along each side
_WIDTH, _HEIGHT, _LEFT, _TOP = 480, 180, 80, 10
_COLOUR = "#2a7ab9"


def title_of(histogram: Histogram) -> str:
    axes = axes_of(histogram)
    spans = [f"{counted(len(each) - 1, 'bin')} from {brief(each[0])} to {brief(each[-1])}" for each in axes]
    keys = histogram.values.shape[: -len(axes)]
    return f"Histogram of {' by '.join(spans)}" + f" for {counted(math.prod(keys), 'key')}" * bool(keys)


def _caption(histogram: Histogram) -> str:
    names = ("inside", "under", "over", "NaN")
    with np.errstate(all="ignore"):
        totals = map(np.sum, (histogram.values, histogram.underflow, histogram.overflow, histogram.nan))
        shown = [f"{brief(total)} {name}" for total, name in zip(totals, names, strict=True)]
    return f"{title_of(histogram)}: {', '.join(shown)}"


def _coarse(histogram: Histogram, most: int) -> tuple[str, NDArray[Any], list[NDArray[Any]]]:
    """The caption, values and edges, with keys added up and neighbours joined to leave few enough bins."""
    axes, caption = list(axes_of(histogram)), _caption(histogram)
    steps = [_step(len(edges) - 1, most) for edges in axes]
    with np.errstate(all="ignore"):
        values = histogram.values.sum(axis=tuple(range(histogram.values.ndim - len(axes))))
        for axis, (edges, step) in enumerate(zip(axes, steps, strict=True)):
            values = np.add.reduceat(values, np.arange(0, len(edges) - 1, step), axis)
            axes[axis] = np.append(edges[:-1:step], edges[-1])
    joined = [f"{' by '.join(map(str, steps))} bins shown as one"] * (max(steps) > 1)
    notes = joined + ["keys added up"] * (values.ndim < histogram.values.ndim)
    return caption + f" ({', '.join(notes)})" * bool(notes), values, axes


def _step(bins: int, most: int) -> int:
    """If it can, one that leaves no narrower bin at the end."""
    least = -(-bins // most)
    return next((step for step in range(least, 2 * least) if bins % step == 0), least)


def _fractions(values: NDArray[Any]) -> tuple[NDArray[np.float64], float, float, float]:
    """Where the values and zero lie on a scale from 0 to 1, and what its ends stand for."""
    finite = np.where(np.isfinite(values), values, 0).astype(np.float64)
    low, high = min(finite.min(), 0.0), max(finite.max(), 0.0)
    half_span = high / 2 - low / 2 or 1.0  # the whole may overflow
    return (finite / 2 - low / 2) / half_span, -low / 2 / half_span, low, high


def histogram_text(histogram: Histogram) -> str:
    if len(axes_of(histogram)) > 1:
        with np.printoptions(threshold=200, precision=4):
            return f"{_caption(histogram)}\n{histogram.values}"
    caption, values, (edges,) = _coarse(histogram, MOST_ROWS)
    fractions, zero, _, _ = _fractions(values)
    rows = []
    for low, high, value, fraction in zip(edges, edges[1:], values, fractions, strict=False):
        start, stop = sorted((round(zero * _BAR), round(fraction * _BAR)))
        rows.append([brief(low), brief(high), brief(value), (" " * start + "#" * (stop - start)).ljust(_BAR)])
    return Sheet(caption, ["from", "to", "value", ""], rows, labels=0).text()


def histogram_html(histogram: Histogram) -> str:
    dimensions = len(axes_of(histogram))
    if dimensions > 2:
        return paragraph(_caption(histogram))
    caption, values, axes = _coarse(histogram, _MOST_STEPS if dimensions == 1 else _MOST_SQUARES)
    fractions, zero, low, high = _fractions(values)
    xs = _LEFT + _WIDTH * _places(axes[0])
    if dimensions == 1:
        ys = _TOP + _HEIGHT * (1 - np.append(fractions, zero))
        path = "".join(f"V{y:.1f}H{x:.1f}" for y, x in zip(ys, xs[1:], strict=False))
        shapes = [f'<path d="M{_LEFT} {ys[-1]:.1f}{path}V{ys[-1]:.1f}Z" fill="{_COLOUR}"/>']
    else:
        caption += f". Shades run from {rounded(low)} to {rounded(high)}"
        ys, (low, high) = _TOP + _HEIGHT * (1 - _places(axes[1])), axes[1][[0, -1]]
        shapes = [
            f'<path d="M{xs[i]:.1f} {ys[j]:.1f}H{xs[i + 1]:.1f}V{ys[j + 1]:.1f}H{xs[i]:.1f}Z" '
            f'fill="{_COLOUR}" opacity="{fractions[i, j]:.2f}"/>'
            for i, j in np.argwhere(fractions >= 0.005)
        ]
    return paragraph(caption) + _framed("".join(shapes), axes[0], low, high)


def _places(edges: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1, and to scale unless the span is infinite or nothing."""
    halves = edges.astype(np.float64) / 2
    if np.isfinite(halves).all() and halves[0] < halves[-1]:
        return np.asarray((halves - halves[0]) / (halves[-1] - halves[0]))
    return np.linspace(0, 1, len(edges))


def _framed(shapes: str, edges: NDArray[Any], low: float, high: float) -> str:
    bottom, places = _TOP + _HEIGHT, _places(edges)
    labels = [(_LEFT - 6, bottom, "end", low), (_LEFT - 6, _TOP + 8, "end", high)]
    ticks = {int(np.abs(places - quarter / 4).argmin()) for quarter in range(5)}
    labels += [(round(_LEFT + _WIDTH * places[i]), bottom + 16, "middle", edges[i]) for i in sorted(ticks)]
    texts = [f'<text x="{x}" y="{y}" text-anchor="{end}">{float(at):.6g}</text>' for x, y, end, at in labels]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 40}" height="{bottom + 22}" '
        f'fill="currentColor" font-size="12" shape-rendering="crispEdges">{shapes}'
        f'<path d="M{_LEFT} {_TOP}V{bottom}h{_WIDTH}" fill="none" stroke="currentColor"/>'
        f"{''.join(texts)}</svg>"
    )
