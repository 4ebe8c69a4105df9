"""The charts of the performance page."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks import limits
from benchmarks.targets import times
from benchmarks.workloads import COMPUTE, KEYS, MEMORY, SHAPES, TEXT, WORKLOADS

BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f6fb4", "#e08a2e", "#3a9668", "#8a63b8", "#666666"
COLUMNS = ((COMPUTE, TEXT), (KEYS, SHAPES), (MEMORY,))
STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "sans-serif"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fanfold",
}


def draw_all(results, folder, suffix="svg"):
    drawings = {"performance": against_peers, "performance-limits": shares, "performance-sizes": by_size}
    with matplotlib.rc_context(STYLE):
        for name, draw in drawings.items():
            metadata = {"Date": None, "Creator": None} if suffix == "svg" else None
            draw(results).savefig(folder / f"{name}.{suffix}", metadata=metadata)


def against_peers(results):
    figure, rows = _job_rows(results, "fanfold's speed as a multiple of the fastest peer's")
    for axes, row, timing in rows:
        ratio = timing.ratio()
        axes.barh(row, ratio - 1, left=1, height=0.7, color=BLUE if ratio >= 1 else ORANGE)
        axes.plot([1, 1], [row - 0.5, row + 0.5], color=GREY, linewidth=0.8)
        _label(axes, max(ratio, 1), row, f"{times(ratio)} {timing.fastest_peer}")
    ratios = [timing.ratio() for *_, timing in rows]
    figure.axes[0].set(xscale="log", xlim=(min(*ratios, 1) / 1.1, max(ratios) * 4))
    note = "Log scale. Peers at their best settings, fast math included; fanfold's sums are exact."
    _legend(figure, {"fanfold is faster": BLUE, "the peer is faster": ORANGE}, note)
    return figure


def shares(results):
    colours = dict(zip(limits.PROBES, (GREEN, BLUE, PURPLE, ORANGE), strict=True))
    figure, rows = _job_rows(results, "fanfold's share of the machine's limit")
    for axes, row, timing in rows:
        axes.barh(row, 1, height=0.7, color="#eeeeee")
        axes.barh(row, timing.share, height=0.7, color=colours[timing.demand["limit"]])
        _label(axes, max(timing.share, 1), row, f"{timing.share:.0%}")
    figure.axes[0].set_xlim(0, 1.25)
    _legend(figure, colours, "The limit is measured in:")
    return figure


def _job_rows(results, title):
    """A figure that lists the jobs in columns, and each job's axes, row and timing on all cores."""
    cores, processor = results.machine["cores"], results.machine["processor"]
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    caveat = ", whose speed was unsteady" if len(results.disturbed()) > len(results.jobs()) / 4 else ""
    figure.suptitle(f"{title}, on {cores} cores of {processor}{caveat}", fontsize=11, fontweight="bold")
    rows = []
    for axes, groups in zip(figure.subplots(1, len(COLUMNS), sharex=True), COLUMNS, strict=True):
        labels = []
        for group in groups:
            labels.append(group)
            for name, timings in results.jobs(group).items():
                rows.append((axes, len(labels), timings[cores]))
                labels.append(WORKLOADS[name].title)
        axes.set_yticks(range(len(labels)), labels)
        for label in axes.get_yticklabels():
            label.set_fontweight("bold" if label.get_text() in groups else "normal")
        axes.tick_params(length=0)
        axes.xaxis.set_visible(False)
        axes.spines[:].set_visible(False)
    for axes in figure.axes:
        axes.set_ylim(max(row for _, row, _ in rows) + 0.5, -0.5)
    return figure, rows


def _label(axes, x, row, text):
    axes.annotate(text, (x, row), (3, 0), textcoords="offset points", va="center", fontsize=8)


def _legend(figure, colours, note):
    handles = [
        Patch(color="none", label=note),
        *(Patch(color=each, label=name) for name, each in colours.items()),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)


def by_size(results):
    curves = results.figures("sizes")
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    figure.suptitle(
        "Speed-up over one thread of C -O3, against the size of the problem", fontsize=11, fontweight="bold"
    )
    for axes, (name, curve) in zip(figure.subplots(1, len(curves), sharey=True), curves.items(), strict=True):
        for threads, speedups in curve["speedups"].items():
            label = f"{threads} thread{'s' * (threads != '1')}"
            axes.loglog(curve["counts"], speedups, "o-", markersize=3, label=label)
        axes.set(title=WORKLOADS[name].title, xlabel=curve["unit"])
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.grid(color="#eeeeee")
    figure.axes[0].legend(frameon=False, loc="lower right")
    return figure
