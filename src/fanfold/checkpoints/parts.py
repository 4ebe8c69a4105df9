"""The parts of a compiled job's partial, as frames."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from fanfold.checkpoints.container import Frame
from fanfold.checkpoints.forms import integer, shaped, table, within
from fanfold.compiler import ir
from fanfold.devices.protocol import Partial
from fanfold.partials.exact import SPECIAL_SUMS
from fanfold.partials.fillings import Ownership
from fanfold.partials.formats import Cells, Combine, Digits, Interned, Keyed, Nodes, Owned, Part, Rows, Runs
from fanfold.partials.keyed import Gatherer
from fanfold.reducers import Outline

_FARTHEST_DIGIT = 4096 // ir.DIGIT_BITS  # beyond any sum of squares of float64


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
    """Raises ValueError, TypeError or LookupError if the frames do not fit the accumulators."""
    owners = dict(outline.owners)
    parts: list[Part] = []
    for place, accumulator in enumerate(outline.accumulators):
        if place in owners:
            _next(frames, "owned")
            parts.append(Owned())
        elif isinstance(accumulator, ir.Dictionary):
            parts.append(_keyed(frames, place, outline, combine))
        else:
            parts.append(_part(frames, accumulator, accumulator.keys or 1, is_owned=False))
    return tuple(parts)


def _next(frames: Iterator[Frame], kind: str) -> Frame:
    frame = next(frames)
    if frame.fields["kind"] != kind:
        raise ValueError(f"a frame of kind {frame.fields['kind']!r} is in the place of {kind!r}")
    return frame


def _keyed(frames: Iterator[Frame], place: int, outline: Outline, combine: Combine) -> Keyed:
    ownership = Ownership.of(outline.accumulators, outline.owners, place, combine)
    gatherer = Gatherer(outline.accumulators, outline.owners, place, combine, workers=1)
    for _ in range(integer(_next(frames, "keyed").fields["count"])):
        fields, arrays = _next(frames, "filling")
        count = integer(fields["count"])
        keys = table(arrays, ownership.dictionary.types, ownership.dictionary.texts, count)
        parts = [
            _part(frames, owned, count * ownership.cells_of(owned), is_owned=True)
            for owned in ownership.owned.values()
        ]
        gatherer.add(Interned(count, keys, tuple(parts)))
    return gatherer.take()


def _part(frames: Iterator[Frame], accumulator: ir.Accumulator, keys: int, *, is_owned: bool) -> Part:
    match accumulator:
        case ir.Sum():
            fields, (digits, specials) = _next(frames, "digits")
            integer(len(shaped(digits, np.int64, None, keys)), high=2 * _FARTHEST_DIGIT)
            return Digits(
                integer(fields["low"], -_FARTHEST_DIGIT, _FARTHEST_DIGIT),
                digits.astype(np.int64, copy=False),
                within(shaped(specials, np.uint8, keys), len(SPECIAL_SUMS) - 1),
            )
        case ir.Least():
            rows, filled = _next(frames, "rows").arrays
            rows = shaped(rows, np.int64, keys, None, len(accumulator.types))
            return Rows(rows, within(shaped(filled, np.int64, keys), min(rows.shape[1], accumulator.keep)))
        case ir.Append():
            runs = []
            for _ in range(integer(_next(frames, "runs").fields["count"])):
                fields, arrays = _next(frames, "run")
                columns = table(arrays, accumulator.types, accumulator.texts)
                if is_owned:
                    within(columns[0], keys - 1)
                runs.append((integer(fields["first"]), columns))
            return Runs(tuple(runs))
        case ir.Fold(keys=None):
            return _nodes(_next(frames, "nodes"), accumulator)
        case ir.Fold():
            present, *arrays = _next(frames, "cells").arrays
            types = [value.type for value in accumulator.left]
            return Cells(shaped(present, bool, keys), table(arrays, types, rows=keys))
    raise AssertionError("a dictionary is read with all that it owns")


def _nodes(frame: Frame, fold: ir.Fold) -> Nodes:
    nodes, present, *arrays = frame.arrays
    nodes = within(shaped(nodes, np.int64, None, 2), ir.MAX_POSITIONS)
    within(nodes[:, 0], ir.MAX_POSITIONS.bit_length())
    has_rows = shaped(present, bool, len(nodes)).tolist()
    columns = table(arrays, [value.type for value in fold.left], rows=sum(has_rows))
    rows = zip(*(column.tolist() for column in columns), strict=True) if columns else itertools.repeat(())
    pairs = zip(nodes.tolist(), has_rows, strict=True)
    return Nodes({(level, index): next(rows) if has_row else None for (level, index), has_row in pairs})
