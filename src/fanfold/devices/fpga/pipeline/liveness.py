"""Keeps only the bits that can reach an output or a local array, and puts their cells in order."""

from __future__ import annotations

from graphlib import TopologicalSorter
from itertools import compress

from fanfold.devices.fpga.pipeline.netlist import BITWISE, ONE, Cell, Kind, Net, Netlist, Word

_ROOTS = (Kind.OUTPUT, Kind.PORT)


def live_cells(netlist: Netlist, watched: Word) -> list[Cell]:
    """Cut down to their live bits, each after those that it reads. The netlist is spent."""
    for cell in netlist.cells:
        cell.inputs = tuple(map(netlist.settled, cell.inputs))
    live = _live_nets(netlist, watched)
    kept: list[Cell] = []
    for cell in netlist.cells:
        wanted = [net in live for net in cell.outputs]
        if any(wanted) or cell.kind in _ROOTS:
            _shrink(cell, wanted)
            kept += [cell, cell.detail] if cell.kind is Kind.STATE else [cell]
    graph = {cell: dict.fromkeys(netlist.drivers[net] for net in cell.input_nets()) for cell in kept}
    for cell in kept:
        if cell.follows:
            graph[cell][cell.follows] = None
    return list(TopologicalSorter(graph).static_order())


def _live_nets(netlist: Netlist, watched: Word) -> set[Net]:
    pending = [net for cell in netlist.cells if cell.kind in _ROOTS for net in cell.input_nets()]
    pending += watched
    live: set[Net] = set()
    whole: set[Cell] = set()
    while pending:
        net = pending.pop()
        if net <= ONE or net in live:
            continue
        live.add(net)
        cell = netlist.drivers[net]
        place = net - cell.outputs[0]
        if cell.kind is Kind.STATE:
            pending.append(cell.detail.inputs[0][place])
        elif cell.kind is Kind.MUX:
            pending += cell.inputs[0][0], cell.inputs[1][place], cell.inputs[2][place]
        elif cell.kind in BITWISE:
            pending += (word[place] for word in cell.inputs)
        elif cell.kind in (Kind.ADD, Kind.SUB):
            pending += cell.inputs[0][: place + 1] + cell.inputs[1][: place + 1]
        elif cell not in whole:
            whole.add(cell)
            pending += cell.input_nets()
    return live


def _shrink(cell: Cell, wanted: list[bool]) -> None:
    if cell.kind in BITWISE or cell.kind is Kind.STATE:
        reader = cell.detail if cell.kind is Kind.STATE else cell
        common = 1 if cell.kind is Kind.MUX else 0
        columns = (tuple(compress(word, wanted)) for word in reader.inputs[common:])
        reader.inputs = (*reader.inputs[:common], *columns)
        cell.outputs = tuple(compress(cell.outputs, wanted))
        return
    width = max((place + 1 for place, is_wanted in enumerate(wanted) if is_wanted), default=0)
    cell.outputs = cell.outputs[:width]
    if cell.kind in (Kind.ADD, Kind.SUB):
        cell.inputs = tuple(word[:width] for word in cell.inputs)
