"""Every rank's partial reduced to the root, by the best means that each of its parts allows."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fanfold.cluster.collectives import relay
from fanfold.cluster.collectives.agreement import KeyCursor, widened
from fanfold.cluster.collectives.flights import Exchange, aside
from fanfold.cluster.collectives.layouts import layout_of
from fanfold.cluster.wire import CompiledWire, Wire
from fanfold.devices.protocol import Partial
from fanfold.partials.budget import memory_budget
from fanfold.partials.formats import Keyed, Owned, Part
from fanfold.partials.spilling import size_of

if TYPE_CHECKING:
    from fanfold.cluster.collectives.lanes import Lane

_STEP_BYTES = 1 << 25  # of all the ranks' keys and values, in one step
_STEP_SHARE = 64  # of the memory budget, if that is less: a window holds several steps, each widened


def reduce(lane: Lane, wire: Wire[Any], partial: Any, deliver: Callable[[Any], None]) -> Exchange[None]:
    """The root delivers one partial or more, which merge to the whole."""
    if lane.size == 1:
        deliver(partial)
    elif isinstance(wire, CompiledWire):
        yield from reduce_unkeyed(lane, wire, partial, deliver)
        for place in wire.dictionaries:
            yield from _reduce_keyed(lane, wire, place, partial[place], deliver)
    elif (total := (yield from relay.merged_up_a_tree(lane, wire, partial))) is not None:
        deliver(total)


def reduce_unkeyed(
    lane: Lane, wire: CompiledWire, partial: Partial, deliver: Callable[[Partial], None]
) -> Exchange[None]:
    """The parts that lie under no hashed key."""
    parts = {place: part for place, part in enumerate(partial) if not isinstance(part, Keyed | Owned)}
    totals = yield from _reduce_parts(lane, wire, parts)
    if totals is not None and (totals or not wire.is_keyed):
        deliver(wire.partial_of(totals))


def _reduce_keyed(
    lane: Lane, wire: CompiledWire, place: int, part: Keyed, deliver: Callable[[Partial], None]
) -> Exchange[None]:
    """In each step the ranks agree on a range of keys, and then on the keys in it."""
    ownership = wire.dictionaries[place]
    step_bytes = min(_STEP_BYTES, memory_budget() // _STEP_SHARE) // lane.size
    size = None if part.runs else size_of(part)
    cursor = yield from aside(lambda: KeyCursor(ownership, part, step_bytes), size)
    while True:
        proposals = yield from lane.allgather((yield from aside(cursor.proposal, size)))
        bound = min((key for key in proposals if key is not None), default=None)
        mine = cursor.below(bound)
        keys = yield from lane.allgather(mine.keys)
        widen = functools.partial(widened, ownership, mine, keys, lane.rank)
        agreed = yield from aside(widen, size_of((mine, *keys)))
        totals = yield from _reduce_parts(lane, wire, dict(zip(ownership.owned, agreed.parts, strict=True)))
        if totals is not None:
            parts = tuple(totals[each] for each in ownership.owned)
            is_ordered = not any(each in wire.appends for each in ownership.owned)
            filling = dataclasses.replace(agreed, parts=parts, ordered=is_ordered)
            deliver(wire.partial_of({place: Keyed((filling,) if filling.count else ())}))
        if bound is None:
            return


def _reduce_parts(
    lane: Lane, wire: CompiledWire, parts: Mapping[int, Part]
) -> Exchange[dict[int, Any] | None]:
    """On the root, the total of each."""
    errors: list[Exception] = []
    accumulators, size = wire.outline.accumulators, size_of(tuple(parts.values()))
    every = {
        place: layout_of(accumulators[place], part, wire.combine, errors) for place, part in parts.items()
    }
    layouts = {place: layout for place, layout in every.items() if layout is not None}

    mine = yield from aside(lambda: [layout.needs() for layout in layouts.values()], size)
    words = iter((yield from lane.greatest([*itertools.chain(*mine)])) if any(mine) else ())
    needs = {place: [*itertools.islice(words, len(each))] for place, each in zip(layouts, mine, strict=True)}
    arrays = yield from aside(
        lambda: [layouts[place].arrays(needs[place], lane.size) for place in layouts], size
    )
    reduced = iter((yield from lane.reduce([*itertools.chain(*arrays)])))
    if errors:
        raise errors[0]

    totals: dict[int, Any] = {}
    if varying := {place: part for place, part in parts.items() if place not in layouts}:
        relayed = yield from relay.merged_up_a_tree(lane, wire, wire.partial_of(varying))
        totals = {} if relayed is None else {place: relayed[place] for place in varying}
    if lane.rank:
        return None
    for (place, layout), each in zip(layouts.items(), arrays, strict=True):
        totals[place] = layout.part(needs[place], [*itertools.islice(reduced, len(each))])
        if totals[place] is None:
            yield [lambda: False]  # the rank where the user's function raised is about to end the job
    return totals
