"""The generated parts of the performance page, as Markdown. One with no figures behind it is empty."""

from benchmarks import limits, tables, targets
from benchmarks.peers import library_of
from benchmarks.results import STEADY
from benchmarks.targets import times
from benchmarks.timing import FANFOLD
from benchmarks.workloads import GROUPS, WORKLOADS


def all_of(results):
    """By the names that the page's markers give them."""
    return {
        **{group.lower(): _rates(results.jobs(group)) for group in GROUPS},
        "latency": _latency(results.figures("latency") or {}),
        "limits": _limits(results.jobs()),
        "shares": _shares(results.jobs()),
        "losses": _losses(results.jobs()),
        "targets": _targets(targets.verdicts(results)),
        "machine": _machine(results),
    }


def _table(titles, rows):
    return tables.table(titles, rows) if rows else ""


def _millions(rate):
    return f"{rate / 1e6:,.0f}" if rate >= 99.95e6 else f"{rate / 1e6:#.3g}"


def _thread_titles(jobs):
    return [f"{threads} thread{'s' * (threads > 1)}" for threads in next(iter(jobs.values()), ())]


def _rates(jobs):
    rows = []
    for name, timings in jobs.items():
        for place, (threads, timing) in enumerate(timings.items()):
            fastest, *others = (f"{library} {_millions(rate)}" for library, rate in timing.peers.items())
            job = "" if place else f"{WORKLOADS[name].title} ({_millions(timing.count)} M {timing.unit})"
            ratio = times(timing.ratio()) if timing.ratio() >= 1 else f"**{times(timing.ratio())}**"
            rows.append((job, threads, _millions(timing.rate), ratio, fastest, ", ".join(others)))
    return _table(("Job", "Threads", FANFOLD, "Ratio", "Fastest peer", "Others"), rows)


def _latency(steps):
    contenders = (FANFOLD, "Numba", "NumPy")
    rows = [
        (step, *(targets.duration(seconds[who]) if who in seconds else "" for who in contenders))
        for step, seconds in steps.items()
    ]
    return _table(("", *contenders), rows)


def _limits(jobs):
    rows = []
    for limit in limits.PROBES:
        bound = [
            [timing.limit / 1e9 for timing in timings.values()]
            for timings in jobs.values()
            if next(iter(timings.values())).demand["limit"] == limit
        ]
        if bound:
            rows.append((limit.capitalize(), *map(_spread, zip(*bound, strict=True))))
    return _table(("Billions a second", *_thread_titles(jobs)), rows)


def _spread(figures):
    return " to ".join(dict.fromkeys(f"{each:.3g}" for each in (min(figures), max(figures))))


def _shares(jobs):
    rows = []
    for name, timings in jobs.items():
        first = next(iter(timings.values()))
        demand, unit = first.demand, first.unit.removesuffix("s")
        amount = f"{demand['limit'].capitalize()} for each {unit}: {demand['amount']:,.4g}"
        shares = (f"{timing.share:.0%}" for timing in timings.values())
        rows.append((WORKLOADS[name].title, *shares, amount, demand["counted"]))
    return _table(("Job", *_thread_titles(jobs), "Work", "Counted as"), rows)


def _losses(jobs):
    rows = [
        (WORKLOADS[name].title, *(f"{times(each.ratio())} {each.fastest_peer}" for each in timings.values()))
        for name, timings in sorted(jobs.items(), key=lambda job: _least_ratio(job[1]))
        if _least_ratio(timings) < 1
    ]
    return _table(("Job", *_thread_titles(jobs)), rows)


def _least_ratio(timings):
    return min(timing.ratio() for timing in timings.values())


def _targets(verdicts):
    rows = [(each.subject, each.wanted, tables.verdict(each.met), each.measured) for each in verdicts]
    tally = f"\n\n{sum(each.met for each in verdicts)} of {len(verdicts)} targets met." if verdicts else ""
    return _table(("Target", "Wanted", "Verdict", "Measured"), rows) + tally


def _machine(results):
    machine = results.machine
    vectors = "with AVX-512" if machine["has AVX-512"] else "without AVX-512"
    dates, rounds = (sorted({part[key] for part in results.parts.values()}) for key in ("date", "rounds"))
    absent = {
        library_of(who): why
        for timings in results.jobs().values()
        for timing in timings.values()
        for who, why in timing.absent.items()
    }
    lines = [
        f"{machine['processor']}, {machine['cores']} cores, {vectors}",
        *machine["software"],
        f"Measured on {' and '.join(dates)}. Rounds: {' or '.join(map(str, rounds))}",
        *(
            f"**{library} was absent**, so the fastest peer may be missing: {why}"
            for library, why in absent.items()
        ),
    ]
    if disturbed := results.disturbed():
        lines.append(
            f"**The machine was busy or unsteady during {len(disturbed)} of {len(results.jobs())} jobs**, "
            f"so their figures are rough: its measured limit was under {STEADY:.0%} of the run's best. "
            f'To measure them again: `make bench ARGS="--update {" ".join(disturbed)}"`'
        )
    return "\n".join(f"- {line}" for line in lines)
