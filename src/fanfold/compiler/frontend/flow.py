"""A function's control-flow graph, with its dominators, loops and live variables."""

from __future__ import annotations

import functools
from dataclasses import field
from types import CodeType

from fanfold.compiler.frontend.bytecode import Instruction, decode
from fanfold.structs import dataclass

_FALLS_THROUGH = {"jump_if", "for", "yield"}
_ENDS_BLOCK = _FALLS_THROUGH | {"jump", "return", "raise", "unsupported"}
_NEXT = Instruction("next", None, -1, None)
_READS = {"load", "take", "make_cell", "load_cell", "store_cell"}


@dataclass(eq=False)
class Node:
    """A basic block. A conditional's successors are the next block, then the one jumped to."""

    instructions: list[Instruction]
    successors: list[Node] = field(default_factory=list)
    handler: Node | None = None  # where its exceptions go
    predecessors: list[Node] = field(default_factory=list)
    order: int = 0  # in reverse postorder, so every edge but a loop's back edge leads to a higher one
    dominator: Node | None = None
    loop: set[Node] | None = None  # for a loop's header, the blocks of the loop
    live: frozenset[str] = frozenset()

    @property
    def edges(self) -> list[Node]:
        return self.successors if self.handler is None else [*self.successors, self.handler]

    def dominates(self, other: Node | None) -> bool:
        while other is not None and other.order > self.order:
            other = other.dominator
        return other is self

    @property
    def is_merge(self) -> bool:
        return sum(predecessor.order < self.order for predecessor in self.predecessors) > 1


@dataclass(frozen=True)
class Graph:
    entry: Node
    variables: frozenset[str]


def graph_of(code: CodeType) -> Graph:
    return _graph_of(code, code.co_filename)  # equal code objects may come from different files


@functools.lru_cache(maxsize=1024)
def _graph_of(code: CodeType, filename: str) -> Graph:
    instructions = decode(code)
    nodes = _in_reverse_postorder(_split(instructions))
    _find_dominators(nodes)
    _find_loops(nodes)
    _find_live_variables(nodes)
    return Graph(nodes[0], frozenset(code.co_varnames + code.co_cellvars + code.co_freevars))


def _jump_target(instruction: Instruction) -> int | None:
    if instruction.op == "jump_if":
        return int(instruction.argument[1])
    return int(instruction.argument) if instruction.op in ("jump", "for") else None


def _split(instructions: list[Instruction]) -> Node:
    targets = {_jump_target(instruction) for instruction in instructions}
    handlers = {instruction.handler.offset for instruction in instructions if instruction.handler}
    targets |= handlers
    nodes = [Node([])]
    at_offset: dict[int, Node] = {}
    for instruction in instructions:
        is_target = instruction.offset in targets and instruction.offset not in at_offset
        previous = nodes[-1].instructions
        has_ended = previous and (
            previous[-1].op in _ENDS_BLOCK or previous[-1].handler != instruction.handler
        )
        if is_target or instruction.op == "for" or has_ended:
            nodes.append(Node([]))
        if is_target:
            at_offset[instruction.offset] = nodes[-1]
        nodes[-1].instructions.append(instruction)
    for node, following in zip(nodes, [*nodes[1:], None], strict=True):
        if not node.instructions or node.instructions[-1].op not in _ENDS_BLOCK:
            node.instructions.append(_NEXT)
        last = node.instructions[-1]
        if following and (last.op in _FALLS_THROUGH or last.op == "next"):
            node.successors.append(following)
        if (target := _jump_target(last)) is not None:
            node.successors.append(at_offset[target])
        if handler := node.instructions[0].handler:
            node.handler = at_offset[handler.offset]
    if not handlers:  # the copies of a `finally` block are not alike
        _share_endings([node for node in nodes if node.instructions[-1].op in ("return", "raise")], None)
    return nodes[0]


def _share_endings(nodes: list[Node], following: Node | None) -> None:
    """CPython copies short final blocks into the paths that reach them, more or less eagerly by version.

    Undoing that makes paths join, and numbers be promoted, at the same places in every version.
    """
    copies: dict[object, list[Node]] = {}
    for node in nodes:
        last = node.instructions[-1] if node.instructions else None
        if last and last.location and last.location.columns:
            copies.setdefault((last.op, repr(last.argument), last.location), []).append(node)
    for group in (group for group in copies.values() if len(group) > 1):
        shared = Node([group[0].instructions[-1]])
        for node in group:
            node.instructions.pop()
        _share_endings(group, shared)
        _lead_to(shared, following)
        nodes = [node for node in nodes if node not in group]
    for node in nodes:
        _lead_to(node, following)


def _lead_to(node: Node, following: Node | None) -> None:
    if following is not None:
        node.instructions.append(_NEXT)
        node.successors.append(following)


def _in_reverse_postorder(entry: Node) -> list[Node]:
    finished: list[Node] = []
    seen = {entry}
    path = [(entry, reversed(entry.edges))]
    while path:
        node, successors = path[-1]
        successor = next(successors, None)
        if successor is None:
            finished.append(path.pop()[0])
            continue
        successor.predecessors.append(node)
        if successor not in seen:
            seen.add(successor)
            path.append((successor, reversed(successor.edges)))
    finished.reverse()
    for order, node in enumerate(finished):
        node.order = order
    return finished


def _find_dominators(nodes: list[Node]) -> None:
    # Python has no goto, so the graph is reducible and one pass over forward edges is enough.
    for node in nodes[1:]:
        earlier = [predecessor for predecessor in node.predecessors if predecessor.order < node.order]
        candidate: Node | None = earlier[0]
        while candidate is not None and not all(map(candidate.dominates, earlier)):
            candidate = candidate.dominator
        node.dominator = candidate


def _find_loops(nodes: list[Node]) -> None:
    for header in nodes:
        pending = [predecessor for predecessor in header.predecessors if predecessor.order >= header.order]
        if pending or header.instructions[-1].op == "for":
            header.loop = {header}
            while pending:
                node = pending.pop()
                if node not in header.loop:
                    header.loop.add(node)
                    pending += node.predecessors


def _find_live_variables(nodes: list[Node]) -> None:
    changed = True
    while changed:
        changed = False
        for node in reversed(nodes):
            live = set[str]().union(*(successor.live for successor in node.successors))
            for instruction in reversed(node.instructions):
                if instruction.op in _READS:
                    live.add(instruction.argument)
                elif instruction.op in ("store", "delete"):
                    live.discard(instruction.argument)
            if node.handler:
                live |= node.handler.live
            changed |= live != node.live
            node.live = frozenset(live)
