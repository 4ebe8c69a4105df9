"""Control flow in a pipeline that never stalls or branches.

Every statement has its own hardware, and a predicate that says whether the record now passing wants it.
A record that cannot go on in this pass, as at the end of a loop's step, goes round the ring: it leaves by
an exit, and comes back to the first stage with a state that names an entry, and the variables that are
live there. Other records fill the stages between, so the pipeline is always full.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from fanfold.compiler import ir
from fanfold.devices.fpga.pipeline.logic import Logic
from fanfold.devices.fpga.pipeline.netlist import ONE, ZERO, Cell, Kind, Net, Word, resized, width_of


@dataclass(eq=False, slots=True)
class Scope:
    """The variables on one stretch of a path; None is undefined. It may not change once it has a child."""

    parents: tuple[Scope, ...] = ()
    chooser: Net = ONE  # of two parents, whether the record came through the first
    entry: Entry | None = None
    location: ir.Location | None = None
    words: dict[ir.Value, Word | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Path:
    """A place in the program, as a pass reaches it."""

    active: Net
    scope: Scope
    used: frozenset[object] = frozenset()  # the units and accumulators that the pass may have had already
    spent: bool = False  # it is better to go round than to use another unit


@dataclass(eq=False, slots=True)
class Entry:
    state: Cell
    exits: list[Path] = field(default_factory=list)


class Ring:
    """`narrow` rewires a variable's word to the bits that it needs. Unless `going`, records only go round."""

    def __init__(self, logic: Logic, narrow: Callable[[ir.Value, Word], Word], going: Net) -> None:
        self.logic = logic
        self.narrow = narrow
        self.going = going
        self.entries: list[Entry] = []
        self.arrivals: dict[ir.Value, Cell] = {}
        self.live: list[tuple[Entry, ir.Value]] = []

    def register(self, name: str, width: int) -> Cell:
        """It must be fed before the netlist is used."""
        return self.logic.named(name, Kind.STATE, width)

    def feed(self, register: Cell, word: Word) -> None:
        register.detail = self.logic.cell(Kind.FEEDBACK, (word,), 0, register)
        register.detail.location = register.location

    def entry(self) -> tuple[Entry, Path]:
        entry = Entry(self.register(self._at_line("resume"), 1))
        self.entries.append(entry)
        here = Path(entry.state.outputs[0], Scope(entry=entry))
        if self.going != ONE:
            here, waiting = self.split(here, self.going)
            entry.exits.append(waiting)
        return entry, here

    def go_round(self, path: Path) -> Path:
        """The same place in the next pass."""
        entry, resumed = self.entry()
        entry.exits.append(path)
        return resumed

    def split(self, path: Path, condition: Net) -> tuple[Path, Path]:
        outer, self.logic.name = self.logic.name, self._at_line("active")
        yes, no = (
            Path(self.logic.both(path.active, net), Scope((path.scope,)), path.used, path.spent)
            for net in (condition, self.logic.negate(condition))
        )
        self.logic.name = outer
        return yes, no

    def _at_line(self, name: str) -> str:
        return f"{name}_line{self.logic.location.line}" if self.logic.location else name

    def join(self, a: Path, b: Path, chooser: Net | None = None, active: Net | None = None) -> Path:
        """The caller may know simpler nets than the paths' own predicates."""
        if ZERO in (a.active, b.active):
            return b if a.active == ZERO else a
        scope = Scope((a.scope, b.scope), a.active if chooser is None else chooser, None, self.logic.location)
        active = self.logic.either(a.active, b.active) if active is None else active
        return Path(active, scope, a.used | b.used, a.spent and b.spent)

    def find(self, scope: Scope, variable: ir.Value) -> Word | None:
        pending = [scope]
        while pending:
            top = pending[-1]
            if variable in top.words:
                pending.pop()
            elif unknown := [parent for parent in top.parents if variable not in parent.words]:
                pending += unknown
            else:
                top.words[variable] = self._inherited(top, variable)
        return scope.words[variable]

    def _inherited(self, scope: Scope, variable: ir.Value) -> Word | None:
        logic = self.logic
        if scope.entry:
            self.live.append((scope.entry, variable))
            if variable not in self.arrivals:
                self.arrivals[variable] = logic.named(variable.name, Kind.PENDING, width_of(variable))
            return self.narrow(variable, self.arrivals[variable].outputs)
        words = [word for parent in scope.parents if (word := parent.words[variable]) is not None]
        if len(words) < 2 or words[0] == words[1]:
            return words[0] if words else None
        outer = logic.name, logic.location
        logic.name, logic.location = variable.name, scope.location
        merged = logic.mux(scope.chooser, *words)
        logic.name, logic.location = outer
        return merged

    def close(self, running: Net) -> Net:
        """Makes the registers. Gives whether the record in the first stage has come round."""
        logic = self.logic
        sources: defaultdict[ir.Value, list[tuple[Net, Word]]] = defaultdict(list)
        for entry, variable in self.live:  # which grows meanwhile
            for path in entry.exits:
                if (word := self.find(path.scope, variable)) is not None:
                    sources[variable].append((path.active, self.narrow(variable, word)))
        for register, variables in self._allocate().items():
            logic.name, logic.location, width = register.name, register.location, len(register.outputs)
            choices = [
                (net, logic.settled(word[:width])) for each in variables for net, word in sources[each]
            ]
            popularity = Counter(word for _, word in choices)
            choices.sort(key=lambda choice: -popularity[choice[1]])
            self.feed(register, logic.choose(choices) if choices else (ZERO,) * width)

        logic.name, logic.location = "next", None
        taken = [logic.any(path.active for path in entry.exits) for entry in self.entries]
        for entry, net in zip(self.entries, taken, strict=True):
            self.feed(entry.state, (logic.both(net, running),))
        occupied = self.register("occupied", 1)
        self.feed(occupied, (logic.both(logic.any(taken), running),))
        return occupied.outputs[0]

    def _allocate(self) -> dict[Cell, list[ir.Value]]:
        """Variables of one width share a register, and so its trip round, if no entry needs both."""
        entries: defaultdict[ir.Value, set[Entry]] = defaultdict(set)
        for entry, variable in self.live:
            entries[variable].add(entry)
        holders: dict[Cell, list[ir.Value]] = {}
        taken: defaultdict[int, dict[Cell, set[Entry]]] = defaultdict(dict)
        for variable, pending in self.arrivals.items():
            width = len(set(self.narrow(variable, pending.outputs)) - {ZERO, ONE})
            free = (register for register, busy in taken[width].items() if busy.isdisjoint(entries[variable]))
            self.logic.location = pending.location
            register = next(free, None) or self.register(variable.name or "carried", width)
            taken[width].setdefault(register, set()).update(entries[variable])
            holders.setdefault(register, []).append(variable)
            self.logic.settle(pending, resized(register.outputs, len(pending.outputs)))
        return holders
