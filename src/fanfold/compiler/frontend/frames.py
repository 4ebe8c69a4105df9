"""Runs a function's control-flow graph on symbols, in the order of its dominator tree."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager

from fanfold.compiler import ir
from fanfold.compiler.binding import is_library
from fanfold.compiler.builder import FALSE
from fanfold.compiler.frontend import sequences
from fanfold.compiler.frontend.bytecode import Instruction
from fanfold.compiler.frontend.control import Exits, arrive, attempt, branch, leave, loop, rename, resume
from fanfold.compiler.frontend.diagnostics import Misuse, Refusal
from fanfold.compiler.frontend.flow import Node, graph_of
from fanfold.compiler.frontend.instructions import INSTRUCTIONS, Stack, name_value
from fanfold.compiler.frontend.joins import RESULT, STACK
from fanfold.compiler.frontend.limits import MAX_INSTRUCTIONS, MAX_LIBRARY_REENTRY, MAX_REENTRY
from fanfold.compiler.frontend.symbols import (
    NONE,
    Caught,
    Function,
    Generator,
    Known,
    Maybe,
    Raised,
    Scalar,
    Symbol,
    Tuple,
    describe,
)
from fanfold.compiler.frontend.trace import Catcher, Frame, State, Trace, usable
from fanfold.errors import CompileError
from fanfold.structs import dataclass

_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def run_function(trace: Trace, function: Function, variables: Mapping[str, Symbol]) -> Symbol:
    """Inline a call."""
    activation = _Activation(trace, _new_frame(trace, function))
    arrive(trace, activation.run(variables), activation.frame)
    return usable(trace.state.pop((activation.frame, RESULT)))


def iterate(trace: Trace, iterable: Symbol, again: Hashable, body: Callable[[Symbol], Exits]) -> Exits:
    """`body(item)` leaves for `again` to get the next item, and so does the whole when there is none."""
    iterable = sequences.iterator_of(trace, iterable)
    if not isinstance(iterable, Generator):
        return sequences.iterate(trace, iterable, again, body)
    if trace.state[iterable.consumed] != NONE:
        raise Refusal("a second pass over a generator", "It would be empty. Make it again, or use a list.")
    trace.state[iterable.consumed] = Known("consumed")
    activation = _Activation(trace, _new_frame(trace, iterable.function), (again, body))
    exits = rename(activation.run(iterable.variables.entries), activation.frame, again)
    for exit in exits.values():
        exit.state.pop((activation.frame, RESULT), None)
    return exits


def _new_frame(trace: Trace, function: Function) -> Frame:
    callers = list(_callers(trace.frame))
    in_library = is_library(function.owner.value.__globals__.get("__name__"))
    is_dependency = _is_installed(function) and any(
        caller.is_shown and not _is_installed(caller.function) for caller in callers
    )
    frame = Frame(function, trace.frame, in_library, not (in_library or is_dependency), trace.catcher)
    depth = sum(caller.function.code is function.code for caller in callers)
    if depth >= (MAX_LIBRARY_REENTRY if frame.is_library else MAX_REENTRY):
        advice = f"Calls are inlined, up to {depth} of one function inside one another: write it as a loop."
        raise Refusal(f"the recursion of {function.code.co_name}()", advice)
    return frame


def _callers(frame: Frame | None) -> Iterator[Frame]:
    while frame is not None:
        yield frame
        frame = frame.caller


def _is_installed(function: Function) -> bool:
    file = function.code.co_filename
    return file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file


@contextmanager
def _running(trace: Trace, frame: Frame | None) -> Iterator[None]:
    outer, trace.frame = trace.frame, frame
    try:
        yield
    finally:
        trace.frame = outer


@dataclass(frozen=True, slots=True)
class _Label:
    frame: Frame
    node: Node


class _Activation:
    """A frame that is running. Its exits' targets are its labels, or the frame itself for a return."""

    def __init__(
        self, trace: Trace, frame: Frame, consumer: tuple[Hashable, Callable[[Symbol], Exits]] | None = None
    ) -> None:
        self.trace = trace
        self.frame = frame
        self.consumer = consumer
        self.graph = graph_of(frame.function.code)

    def run(self, variables: Mapping[str, Symbol]) -> Exits:
        trace, frame = self.trace, self.frame
        cells = zip(frame.function.code.co_freevars, frame.function.closure.items, strict=True)
        for name, symbol in (*variables.items(), *cells):
            trace.state[frame, name] = symbol
            if not frame.is_library:
                name_value(trace, symbol, name, overwrite=False)
        trace.state[frame, STACK] = Tuple(())
        with _running(trace, frame):
            exits = self._region(self.graph.entry, None)
        for exit in exits.values():
            for name in (*self.graph.variables, STACK):
                exit.state.pop((frame, name), None)
        return exits

    def _locate(self, instruction: Instruction) -> None:
        if instruction.location and self.frame.is_shown:
            self.trace.builder.location = instruction.location

    def _region(self, entry: Node, within: set[Node] | None, *, is_body: bool = False) -> Exits:
        """Run a node and all that it dominates, as far as that is within the loop being run."""
        exits = attempt(self.trace, functools.partial(self._block if is_body else self._node, entry, within))
        while True:
            ready = [
                target.node
                for target in exits
                if isinstance(target, _Label) and target.frame is self.frame and target.node is not entry
                and entry.dominates(target.node) and (within is None or target.node in within)
            ]  # fmt: skip
            if not ready:
                return exits
            node = min(ready, key=lambda node: node.order)
            run = self._node if len(exits) == 1 else self._region
            exits = resume(self.trace, exits, _Label(self.frame, node), functools.partial(run, node, within))

    def _node(self, node: Node, within: set[Node] | None) -> Exits:
        if node.loop is None:
            return self._block(node, within)
        self._locate(node.instructions[0])
        if node.instructions[-1].op == "for":
            with self.trace.catching(self._catcher(node, self._stack())):
                return self._for_loop(node, within)
        again = _Label(self.frame, node)
        return loop(self.trace, None, again, lambda _: self._region(node, node.loop, is_body=True))

    def _catcher(self, node: Node, stack: Stack) -> Catcher | None:
        handler, target = node.instructions[0].handler, node.handler
        if handler is None or target is None:
            return self.frame.catcher

        def catch(state: State, caught: Caught) -> Hashable:
            return self._prepare(state, target, [*stack[: handler.depth], *[NONE] * handler.extra, caught])

        return catch

    def _for_loop(self, header: Node, within: set[Node] | None) -> Exits:
        trace, again = self.trace, _Label(self.frame, header)
        first, after = header.successors
        iterable = sequences.iterator_of(trace, self._stack()[-1])
        inside = header.loop
        if sequences.is_heterogeneous(trace, iterable):
            # Each step keeps its own copy of the code before a `break` or `return`.
            inside = _dominated(first, within)

        def body(item: Symbol) -> Exits:
            with _running(trace, self.frame):
                return self._follow(first, [*self._stack(), item], inside)

        exits = iterate(trace, iterable, again, body)
        return resume(trace, exits, again, lambda: self._jump(after, self._stack()[:-1]))

    def _stack(self) -> Stack:
        stack = usable(self.trace.state[self.frame, STACK])
        assert isinstance(stack, Tuple)
        return list(stack.items)

    def _prepare(self, state: State, node: Node, stack: Stack) -> _Label:
        for name in self.graph.variables - node.live:
            state.pop((self.frame, name), None)
        state[self.frame, STACK] = Tuple(tuple(stack))
        return _Label(self.frame, node)

    def _jump(self, node: Node, stack: Stack) -> Exits:
        return leave(self.trace, self._prepare(self.trace.state, node, stack))

    def _follow(
        self, node: Node, stack: Stack, within: set[Node] | None, source: Node | None = None
    ) -> Exits:
        """Take an edge, and go on at once if nothing else leads there."""
        exits = self._jump(node, stack)
        is_back = source is not None and node.order <= source.order
        if is_back or node.is_merge or (within is not None and node not in within):
            return exits
        return self._region(node, within)

    def _block(self, node: Node, within: set[Node] | None) -> Exits:
        stack = self._stack()
        with self.trace.catching(self._catcher(node, stack)):
            return self._run_block(node, stack, within)

    def _run_block(self, node: Node, stack: Stack, within: set[Node] | None) -> Exits:
        trace, frame = self.trace, self.frame
        *body, last = node.instructions
        trace.instructions += len(node.instructions)
        if trace.instructions > MAX_INSTRUCTIONS:
            raise Refusal(
                f"more than {MAX_INSTRUCTIONS:,} instructions, counting every inlined call and unrolled loop",
                "Make the mapper smaller, or its loops less deeply nested.",
            )
        for instruction in body:
            self._locate(instruction)
            result = INSTRUCTIONS[instruction.op](trace, frame, stack, instruction.argument)
            if result is not None:
                stack.append(result)
        if last.op in ("next", "jump"):
            return self._jump(node.successors[0], stack)
        self._locate(last)
        match last.op:
            case "jump_if":
                return self._branch(node, stack, within, jumps_if=last.argument[0])
            case "return":
                for name in (*self.graph.variables, STACK):
                    trace.state.pop((frame, name), None)
                trace.state[frame, RESULT] = stack.pop()
                return leave(trace, frame)
            case "yield":
                assert self.consumer is not None
                again, consume = self.consumer
                item, following = stack.pop(), node.successors[0]
                self._jump(following, [*stack, NONE])
                return rename(consume(item), again, _Label(frame, following))
            case "raise":
                being_handled = (symbol for symbol in reversed(stack) if isinstance(symbol, Caught))
                return self._raise(stack[-last.argument] if last.argument else next(being_handled, NONE))
        raise Refusal(last.argument)

    def _branch(self, node: Node, stack: Stack, within: set[Node] | None, *, jumps_if: bool) -> Exits:
        condition = sequences.truth(self.trace, stack.pop())
        if_true, if_false = node.successors[::-1] if jumps_if else node.successors
        if (decided := getattr(condition, "number", None)) is not None:
            return self._jump(if_true if decided else if_false, stack)
        arms = (
            functools.partial(self._follow, target, stack, within, node) for target in (if_true, if_false)
        )
        return branch(self.trace, condition, *arms)

    def _raise_again(self, caught: Caught) -> Exits:
        trace = self.trace
        if trace.catcher is not None:
            return leave(trace, trace.catcher(trace.state, caught))
        for place, (site, values) in enumerate(caught.sites.entries.items(), 1):
            goes_on: ir.Value = FALSE
            if isinstance(values, Maybe):
                is_last = place == len(caught.sites.keys)
                goes_on, values = FALSE if is_last else trace.op("not", values.present), values.payload
            assert isinstance(values, Tuple)
            operands = tuple(value.value for value in values.items if isinstance(value, Scalar))
            trace.check(ir.Check(goes_on, site.failure, operands, site.location))
        return {}

    def _raise(self, exception: Symbol) -> Exits:
        if isinstance(exception, Caught):
            return self._raise_again(exception)
        if isinstance(exception, Known) and isinstance(exception.value, type):
            exception = self.trace.call(exception)
        if not isinstance(exception, Raised):
            raise Refusal(
                f"raising {describe(exception)}", 'Make the exception in place: raise ValueError("...").'
            )
        if exception.cls is CompileError and self.frame.is_library:
            raise Misuse("".join(part if isinstance(part, str) else "n" for part in exception.message.parts))
        self.trace.fail(exception.cls, exception.message)


def _dominated(root: Node, within: set[Node] | None) -> set[Node]:
    found, pending = set[Node](), [root]
    while pending:
        node = pending.pop()
        if node not in found and root.dominates(node) and (within is None or node in within):
            found.add(node)
            pending += node.edges
    return found
