"""The raw figures of a run, which the targets, tables and charts are all made from."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.peers import library_of
from benchmarks.timing import FANFOLD
from benchmarks.workloads import WORKLOADS

PUBLISHED = Path(__file__).with_name("results.json")
UNFINISHED = Path(__file__).parents[1] / "build" / "benchmarks.json"
STEADY = 0.8  # a limit that reads below this share of its best marks a job as disturbed


@dataclass(frozen=True)
class Timing:
    """One job at one thread count, as `timing.measure` gives it."""

    count: int
    unit: str
    rates: dict[str, float]
    demand: dict
    limit: float
    absent: dict[str, str]

    @property
    def rate(self):
        return self.rates[FANFOLD]

    @property
    def peers(self):
        """Each library's rate at its best setting, fastest first."""
        best = {}
        for who in sorted(self.rates.keys() - {FANFOLD}, key=self.rates.get, reverse=True):
            best.setdefault(library_of(who), self.rates[who])
        return best

    @property
    def fastest_peer(self):
        return next(iter(self.peers))

    def ratio(self, *libraries):
        """fanfold's rate over that of the fastest of these peers, or of all. None if it has none of them."""
        rates = [rate for library, rate in self.peers.items() if library in libraries or not libraries]
        return self.rate / max(rates) if rates else None

    @property
    def share(self):
        return self.rate * self.demand["amount"] / self.limit


@dataclass(frozen=True)
class Results:
    machine: dict
    # By name, each with its "date", "rounds" and "figures".
    parts: dict[str, dict] = field(default_factory=dict)

    @classmethod
    def load(cls, path):
        return cls(**json.loads(path.read_text()))

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        whole = path.with_suffix(".writing")
        whole.write_text(json.dumps(_rounded(asdict(self)), indent=1) + "\n")
        whole.replace(path)

    def figures(self, part):
        return self.parts[part]["figures"] if part in self.parts else None

    def jobs(self, *groups):
        """The timings of these groups' jobs, or of all, by name and thread count."""
        return {
            name: {int(threads): Timing(**timing) for threads, timing in self.figures(name).items()}
            for name, entry in WORKLOADS.items()
            if name in self.parts and (entry.group in groups or not groups)
        }

    def disturbed(self):
        """The jobs during which the machine did much less than it did at other times in the run."""
        readings = defaultdict(dict)
        for name, timings in self.jobs().items():
            for threads, timing in timings.items():
                readings[timing.demand["limit"], threads][name] = timing.limit
        low = {
            name for each in readings.values() for name in each if each[name] < STEADY * max(each.values())
        }
        return [name for name in WORKLOADS if name in low]


def _rounded(value):
    match value:
        case dict():
            return {key: _rounded(each) for key, each in value.items()}
        case list():
            return [_rounded(each) for each in value]
        case float():
            return float(f"{value:.5g}")
    return value
