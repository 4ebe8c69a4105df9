"""The paper's figures, redrawn for our designs."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.fpga.model import together

SIZES = np.logspace(3, 12, 64)


def pi_scaling(benchmark, rows, lines, c, path):
    """`lines` model the rows, and `c` the baseline."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    rates, speedups = figure.subplots(1, 2)
    routed = [row for row in rows if row.routed]
    rates.plot([row.cores for row in routed], [row.rate / 1e6 for row in routed], "o-", label="routed")
    if not rows[-1].routed:
        ends = routed[-1], rows[-1]
        style = {"color": "C0", "markerfacecolor": "white", "markevery": [1], "label": "estimate"}
        rates.plot([row.cores for row in ends], [row.rate / 1e6 for row in ends], "o:", **style)
    paper = benchmark.paper
    rates.plot(
        list(paper), [cores * mhz for cores, mhz in paper.items()], "s-", color="grey", label="the paper"
    )
    rates.set(title="Pi: clock times records a cycle", xlabel="cores", ylabel="million trials a second")
    rates.legend()
    for row, line in zip(rows, lines, strict=True):
        label = f"{row.cores}{'' if row.routed else ' (estimate)'}"
        speedups.semilogx(SIZES, c.time(SIZES) / line.time(SIZES), "-" if row.routed else ":", label=label)
    speedups.set(title="Modelled speed-up over one thread of C", xlabel="trials")
    speedups.legend(title="cores")
    _save(figure, path)


def speedups(panels, other_name, path):
    """Each panel is a benchmark, its largest design, and the lines of that, of C and of the other device."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    figure.suptitle("Modelled speed-up over one thread of C")
    for place, (benchmark, row, fpga, c, other) in enumerate(panels, 1):
        axes = figure.add_subplot(2, 3, place)
        both = np.array([together(fpga, other, size) for size in SIZES])
        axes.loglog(SIZES, c.time(SIZES) / fpga.time(SIZES), label="FPGA, on its serial line")
        axes.loglog(SIZES, c.time(SIZES) / other.time(SIZES), label=other_name)
        axes.loglog(SIZES, c.time(SIZES) / both, "--", label="both")
        cores = f"{row.cores} core{'s' * (row.cores > 1)}{'' if row.routed else ' (estimate)'}"
        axes.set(title=f"{benchmark.title}, {cores}", xlabel=benchmark.unit)
        axes.axhline(1, color="grey", linewidth=0.5)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    _save(figure, path)


def _save(figure, path):
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fanfold"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
