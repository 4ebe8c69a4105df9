"""The parts of a compiled job's partial, as frames."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.checkpoints.container import Frame
from fanfold.compiler import ir
from fanfold.devices.protocol import Partial
from fanfold.partials.formats import Cells, Combine, Digits, Interned, Keyed, Nodes, Owned, Part, Rows, Runs
from fanfold.partials.keyed import Gatherer
from fanfold.reducers import Outline


def shapes_of(outline: Outline) -> list[list[Any]]:
    """What the parts' meaning depends on. A dictionary's capacity, which is only tuning, is left out."""
    accumulators, owners = outline.accumulators, dict(outline.owners)
    shapes = []
    for place, accumulator in enumerate(accumulators):
        keys = accumulator.keys
        if keys is not None and place in owners:
            dictionary = accumulators[owners[place]]
            assert isinstance(dictionary, ir.Dictionary)
            keys //= dictionary.capacity
        details: list[Any]
        match accumulator:
            case ir.Sum():
                kind, types, details = "sum", [accumulator.type], []
            case ir.Least():
                kind, types, details = "least", list(accumulator.types), [accumulator.keep]
            case ir.Append():
                kind, types = "append", list(accumulator.types)
                details = [list(accumulator.texts), accumulator.cells, accumulator.keep]
            case ir.Fold():
                kind, types, details = "fold", [value.type for value in accumulator.left], []
            case ir.Dictionary():
                kind, types, details = "dictionary", list(accumulator.types), [list(accumulator.texts)]
        shapes.append(
            [kind, owners.get(place), keys, [np.dtype(each.dtype).name for each in types], *details]
        )
    return shapes


def frames_of(partial: Partial, outline: Outline) -> Iterator[Frame]:
    for place in range(len(partial)):
        yield from _frames(partial[place], place, outline)


def _owned_by(place: int, outline: Outline) -> list[int]:
    return sorted(each for each, owner in outline.owners if owner == place)


def _frames(part: Part, place: int, outline: Outline) -> Iterator[Frame]:
    match part:
        case Digits():
            yield Frame({"kind": "digits", "low": int(part.low)}, [part.digits, part.specials])
        case Rows():
            yield Frame({"kind": "rows"}, [part.rows, part.filled])
        case Cells():
            yield Frame({"kind": "cells"}, [part.present, *part.columns])
        case Owned():
            yield Frame({"kind": "owned"})
        case Runs():
            yield Frame({"kind": "runs", "count": len(part.runs)})
            for first, columns in part.runs:
                yield Frame({"kind": "run", "first": int(first)}, columns)
        case Nodes():
            fold = outline.accumulators[place]
            assert isinstance(fold, ir.Fold)
            rows = [row for row in part.nodes.values() if row is not None]
            nodes = np.array(list(part.nodes), np.int64).reshape(-1, 2)
            present = np.array([row is not None for row in part.nodes.values()], bool)
            values = [
                np.array([row[at] for row in rows], each.type.dtype) for at, each in enumerate(fold.left)
            ]
            yield Frame({"kind": "nodes"}, [nodes, present, *values])
        case Keyed():
            # Those that have spilled are read back one at a time.
            blocks = [stored for run in part.runs for _, stored in run]
            yield Frame({"kind": "keyed", "count": len(part.fillings) + len(blocks)})
            for filling in itertools.chain(part.fillings, (pickle.loads(stored.load()) for stored in blocks)):
                yield Frame({"kind": "filling", "count": int(filling.count)}, filling.keys)
                for inner, owned in zip(filling.parts, _owned_by(place, outline), strict=True):
                    yield from _frames(inner, owned, outline)


def partial_from(frames: Iterator[Frame], outline: Outline, combine: Combine) -> Partial:
    return tuple([_part(frames, place, outline, combine) for place in range(len(outline.accumulators))])


def _part(frames: Iterator[Frame], place: int, outline: Outline, combine: Combine) -> Part:
    fields, arrays = next(frames)
    match fields["kind"]:
        case "digits":
            return Digits(fields["low"], *arrays)
        case "rows":
            return Rows(*arrays)
        case "cells":
            return Cells(arrays[0], tuple(arrays[1:]))
        case "owned":
            return Owned()
        case "runs":
            runs = itertools.islice(frames, fields["count"])
            return Runs(tuple((run.fields["first"], tuple(run.arrays)) for run in runs))
        case "nodes":
            nodes, present, *columns = (array.tolist() for array in arrays)
            rows = zip(*columns, strict=True) if columns else itertools.repeat(())
            pairs = zip(nodes, present, strict=True)
            return Nodes(
                {(level, index): next(rows) if has_row else None for (level, index), has_row in pairs}
            )
        case "keyed":
            gatherer = Gatherer(outline.accumulators, outline.owners, place, combine, workers=1)
            for _ in range(fields["count"]):
                filling = next(frames)
                parts = [_part(frames, owned, outline, combine) for owned in _owned_by(place, outline)]
                gatherer.add(Interned(filling.fields["count"], tuple(filling.arrays), tuple(parts)))
            return gatherer.take()
    raise ValueError(f"a part of unknown kind {fields['kind']!r}")
