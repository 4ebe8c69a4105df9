"""Gives each cell a stage. Cells are chained up to a delay budget, and placed so that few bits must wait."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

from fanfold.devices.fpga.pipeline.netlist import Cell, Kind, Net
from fanfold.devices.fpga.pipeline.timing import BUDGET, Timing, timing_of


@dataclass(frozen=True)
class Schedule:
    stages: dict[Cell, int]  # in which each cell reads its inputs; in order of dependence
    births: dict[Cell, int]  # in which its outputs can first be read
    period: int  # the cycles that a record takes to go round the ring, so how many fit in it

    @property
    def depth(self) -> int:
        """The cycles from a record's entry until its outputs have left their registers."""
        return max(self.period, max(self.stages.values(), default=0) + 1)

    def waits(self) -> dict[Cell, dict[tuple[int, int], list[Net]]]:
        """For each cell, the nets of its outputs that wait from one stage until another, earliest first."""
        reads: defaultdict[Net, set[int]] = defaultdict(set)
        for cell, stage in self.stages.items():
            for net in cell.input_nets():
                reads[net].add(stage)
        waits = {}
        for cell, birth in self.births.items():
            lines = defaultdict(list)
            for net in cell.outputs if cell.kind is not Kind.STATIC else ():
                taps = sorted(reads[net] | {birth})
                for line in pairwise(taps):
                    lines[line].append(net)
            waits[cell] = dict(sorted(lines.items()))
        return waits


@dataclass(eq=False, slots=True)
class _Node:
    timing: Timing
    fixed: bool
    stage: int = 0
    last: int = 0  # the latest stage that it may have
    # Within the stage, in ns: when its outputs are ready, and by when its inputs must be.
    ready: float = 0.0
    due: float = 0.0
    reads: list[_Bundle] = field(default_factory=list)
    drives: list[_Bundle] = field(default_factory=list)

    @property
    def birth(self) -> int:
        return self.stage + self.timing.latency


@dataclass(eq=False, slots=True)
class _Bundle:
    """Nets with the same driver and readers. One with no width only keeps them in order."""

    driver: _Node
    readers: tuple[_Node, ...]
    width: int


_Choice: TypeAlias = Callable[[_Node, int], int]  # a node's stage, given how far it may move


def schedule(cells: Sequence[Cell]) -> Schedule:
    """`cells` are in order of dependence."""
    nodes = _graph(cells)
    order = list(nodes.values())
    _forward(order, lambda node, earliest: earliest)

    # What does not go round again may trail beyond the ring.
    turn = max((nodes[cell].stage for cell in cells if cell.kind in (Kind.FEEDBACK, Kind.PORT)), default=0)
    end = max((node.stage for node in order), default=0)
    for cell, node in nodes.items():
        node.last = node.stage if cell.kind is Kind.OUTPUT else turn if cell.kind is Kind.PORT else end
        if cell.kind is Kind.FEEDBACK:
            node.stage, node.fixed = turn, True

    # Moving one cell at a time gets stuck, so try from both extremes.
    _backward(order, _later)
    _forward(order, _earlier)
    from_early = _waiting_bits(order), [node.stage for node in order]
    _backward(order, lambda node, latest: latest)
    _forward(order, _earlier)
    _backward(order, _later)
    _, stages = min(from_early, (_waiting_bits(order), [node.stage for node in order]))
    placed = dict(zip(cells, stages, strict=True))
    return Schedule(placed, {cell: placed[cell] + nodes[cell].timing.latency for cell in cells}, turn + 1)


def _graph(cells: Sequence[Cell]) -> dict[Cell, _Node]:
    sources = Kind.STATIC, Kind.INPUT, Kind.STATE
    nodes = {cell: _Node(timing_of(cell), cell.kind in sources) for cell in cells}
    readers: defaultdict[Net, dict[_Node, None]] = defaultdict(dict)
    bundles = []
    for cell, node in nodes.items():
        for net in cell.input_nets():
            readers[net][node] = None
        if cell.follows:
            bundles.append(_Bundle(nodes[cell.follows], (node,), 0))
    for cell, node in nodes.items():
        widths: defaultdict[tuple[_Node, ...], int] = defaultdict(int)
        for net in cell.outputs if cell.kind is not Kind.STATIC else ():
            widths[tuple(readers[net])] += 1
        bundles += (_Bundle(node, group, width) for group, width in widths.items() if group)
    for bundle in bundles:
        bundle.driver.drives.append(bundle)
        for reader in bundle.readers:
            reader.reads.append(bundle)
    return nodes


def _forward(order: list[_Node], choose: _Choice) -> None:
    for node in order:
        timing = node.timing
        arrivals = (
            (bundle.driver.birth, bundle.driver.ready if bundle.width else 0) for bundle in node.reads
        )
        stage, time = max(arrivals, default=(0, 0.0))
        if not node.fixed:
            node.stage = choose(node, stage + (time > 0 and time + timing.delay > BUDGET))
        start = time if node.stage == stage else 0.0
        node.ready = timing.settling if timing.latency else start + timing.delay


def _backward(order: list[_Node], choose: _Choice) -> None:
    for node in reversed(order):
        timing = node.timing
        needs = ((r.stage, r.due if b.width else BUDGET) for b in node.drives for r in b.readers)
        stage, time = min(needs, default=(node.last + timing.latency, BUDGET))
        if not node.fixed:
            too_slow = (timing.settling if timing.latency else timing.delay) > time
            node.stage = choose(node, max(node.stage, min(node.last, stage - timing.latency - too_slow)))
        end = time if node.stage == stage and not timing.latency else BUDGET
        node.due = max(end - timing.delay, 0.0)


def _earlier(node: _Node, earliest: int) -> int:
    return min(max(_turning_point(node, 0), earliest), node.stage)


def _later(node: _Node, latest: int) -> int:
    return max(min(_turning_point(node, 1), latest), node.stage)


def _turning_point(node: _Node, margin: int) -> int:
    """The stage past which more input bits would wait for this node alone than it has output bits."""
    spare = sum(bundle.width for bundle in node.drives) + margin
    kept_anyway = sorted(
        (max([b.driver.birth, *(reader.stage for reader in b.readers if reader is not node)]), b.width)
        for b in node.reads
    )
    for stage, width in kept_anyway:
        spare -= width
        if spare <= 0:
            return stage
    return node.last


def _waiting_bits(order: list[_Node]) -> int:
    bundles = (bundle for node in order for bundle in node.drives)
    return sum(b.width * (max(reader.stage for reader in b.readers) - b.driver.birth) for b in bundles)
