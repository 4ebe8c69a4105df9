"""Tables and plots of `figures[runner][application, label]`."""

from benchmarks.streams import names
from benchmarks.tables import print_heading, print_row, verdict

TITLES = {names.SMALL: "Small tuples", names.PLATES: "Plate query", names.MATRICES: "Matrix product"}
MOST_LATENCY = 0.010
# The runner, the application, the trial, and its least rate; or its peer, and the least gain over that.
RATES = [("embedded", names.OBJECTS, 1e6), ("embedded", names.ARRAYS, 50e6), ("Storm", names.OBJECTS, 200e3)]
GAINS = [
    ("embedded", names.PLATES, names.SCAN, 7),
    ("Storm", names.PLATES, names.SCAN, 7),
    *[("Storm", names.MATRICES, peer, 2.3) for peer in (names.PYTHON, names.NUMPY, names.NUMPY_IN_CHUNKS)],
]


def labels_of(figures, application):
    return [label for each, label in next(iter(figures.values())) if each == application]


def print_tables(figures):
    for application, title in TITLES.items():
        if labels := labels_of(figures, application):
            print_heading(
                title, *[text for runner in figures for text in (f"Tuples/s, {runner}", "p50, ms", "p99, ms")]
            )
            for label in labels:
                cells = [cell for trials in figures.values() for cell in _cells(trials[application, label])]
                print_row(f"batch of {label}" if label.isdigit() else label, *cells)
            print()
    print_heading("Target", "Wanted", "Measured", "")
    for runner, label, least in RATES:
        if trial := figures.get(runner, {}).get((names.SMALL, label)):
            print_row(
                f"{label}, {runner}",
                f"{least:,.0f}/s",
                f"{trial['rate']:,.0f}/s",
                verdict(trial["rate"] >= least),
            )
            if runner == "embedded":
                wanted, p99 = f"under {MOST_LATENCY * 1e3:.0f} ms", trial["p99"]
                print_row("its p99 at half load", wanted, f"{p99 * 1e3:.1f} ms", verdict(p99 < MOST_LATENCY))
    for runner, application, peer, least in GAINS:
        if (application, peer) in (trials := figures.get(runner, {})):
            gain = trials[application, names.AUTOMATIC]["rate"] / trials[application, peer]["rate"]
            name = f"{TITLES[application]}, {runner}: automatic batches over {peer}"
            print_row(name, f"{least}x", f"{gain:.1f}x", verdict(gain >= least))


def _cells(trial):
    return f"{trial['rate']:,.0f}", f"{trial['p50'] * 1e3:.1f}", f"{trial['p99'] * 1e3:.1f}"


def draw(figures, folder):
    import matplotlib
    from matplotlib.figure import Figure

    for application, peer in (names.PLATES, names.SCAN), (names.MATRICES, names.NUMPY):
        if not (sizes := [int(label) for label in labels_of(figures, application) if label.isdigit()]):
            continue
        figure, beyond = Figure(figsize=(10, 3.8), layout="constrained"), 3 * max(sizes)
        rates, latencies = figure.subplots(1, 2)
        for number, (runner, trials) in enumerate(figures.items()):
            for axes, name, scale, line in (
                (rates, "rate", 1, "-"),
                (latencies, "p50", 1e3, "-"),
                (latencies, "p99", 1e3, ":"),
            ):
                points = [trials[application, str(size)][name] * scale for size in sizes]
                label = runner if axes is rates else f"{runner}, {name}"
                style = {"color": f"C{number}", "markerfacecolor": "white" if name == "p99" else None}
                axes.loglog(sizes, points, f"o{line}", label=label, **style)
                axes.loglog(beyond, trials[application, names.AUTOMATIC][name] * scale, "D", **style)
            rates.axhline(
                trials[application, peer]["rate"],
                color=f"C{number}",
                linestyle="--",
                label=f"{runner}: {peer}",
            )
        rates.set(title=f"{TITLES[application]}: throughput", ylabel="tuples a second")
        latencies.set(title="Latency at half that load", ylabel="milliseconds")
        for axes in rates, latencies:
            axes.set_xticks([*sizes, beyond], [*map(str, sizes), "auto"])
            axes.set_xticks([], minor=True)
            axes.set_xlabel("batch size")
            axes.legend(fontsize="small")
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fanfold"}):
            figure.savefig(folder / f"stream-{application}.svg", metadata={"Date": None, "Creator": None})
