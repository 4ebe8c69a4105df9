"""The data of one span of a compiled job, in a source of the same form whichever span it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fanfold.compiler.snapshot import is_unchanging
from fanfold.inputs.arrays import Elements
from fanfold.inputs.batches import Batch, canonical
from fanfold.inputs.lists import Numbers, Tuples
from fanfold.inputs.products import Pairs
from fanfold.inputs.source import SideBySide, Source
from fanfold.inputs.texts import Texts


def cut(source: Source, start: int, stop: int) -> Source:
    """The same records at these positions. What cannot be cut, or stays on the ranks, is left whole."""
    part: Source
    match source:
        case Elements(array) | Numbers(array) if not is_unchanging(array):
            part = replace(source, array=canonical(array[start:stop]))
        case Texts(data, offsets):
            ends = offsets[start : stop + 1]
            part = replace(source, data=np.asarray(data)[ends[0] : ends[-1]], offsets=ends - ends[0])
        case Tuples(fields):
            return replace(source, fields=tuple(cut(each, start, stop) for each in fields))
        case SideBySide(sources):
            return replace(source, sources=tuple(cut(each, start, stop) for each in sources))
        case Batch(inner, first):
            return replace(source, source=cut(inner, start - int(first), stop - int(first)))
        case Pairs(outer, _, count) if count:
            return replace(source, outer=cut(outer, start // count, -(-stop // count)))
        case _:
            return source
    return Batch(part, np.int64(start), stop)


def bytes_in(source: Source) -> float:
    """How much there is of what `cut` shares out, for each record on average."""
    return sum(_sizes(source))


def _sizes(source: Any) -> Iterator[float]:
    match source:
        case Elements(np.ndarray() as array) | Numbers(array) if not is_unchanging(array):
            yield array.nbytes / max(len(array), 1)
        case Texts(data, offsets):
            yield offsets.itemsize + len(data) / max(source.length, 1)
        case Tuples(parts) | SideBySide(parts):
            yield from map(bytes_in, parts)
        case Batch(inner):
            yield bytes_in(inner)
        case Pairs(outer, _, count) if count:
            yield bytes_in(outer) / count
