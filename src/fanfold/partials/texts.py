"""Columns of text in NumPy, and what is done alike to those and to columns of numbers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.ir import TEXT_PADDING
from fanfold.partials.formats import Columns
from fanfold.structs import dataclass

Integers: TypeAlias = NDArray[np.int64]

_CHUNK = 1 << 16  # texts moved at a time, which bounds the indexes held


@dataclass(frozen=True, eq=False)
class Texts:
    """Text i is data[offsets[i] : offsets[i + 1]]. TEXT_PADDING bytes of `data` follow the last."""

    data: NDArray[np.uint8]
    offsets: Integers

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Texts:
        data = np.frombuffer(b"".join([*texts, bytes(TEXT_PADDING)]), np.uint8)
        return cls(data, offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the bytes of texts that were sliced away."""
        return Texts, (
            np.append(self.content, np.zeros(TEXT_PADDING, np.uint8)),
            self.offsets - self.offsets[0],
        )

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @property
    def content(self) -> NDArray[np.uint8]:
        return self.data[self.offsets[0] : self.offsets[-1]]

    def item(self, row: int) -> bytes:
        return self.data[self.offsets.item(row) : self.offsets.item(row + 1)].tobytes()

    def tolist(self, cls: type = bytes) -> list[Any]:
        whole = self.content.tobytes()
        bounds = itertools.pairwise((self.offsets - self.offsets[0]).tolist())
        if cls is bytes:
            return [whole[start:stop] for start, stop in bounds]
        if whole.isascii():
            decoded = whole.decode()
            return [decoded[start:stop] for start, stop in bounds]
        return [whole[start:stop].decode() for start, stop in bounds]

    def __getitem__(self, rows: slice | NDArray[Any]) -> Texts:
        """A slice shares the bytes, and an array of row numbers copies them."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            return Texts(self.data, self.offsets[start : stop + 1])
        starts = self.offsets.take(rows)
        return gathered(self.data, starts, self.offsets[1:].take(rows) - starts)


Column: TypeAlias = NDArray[Any] | Texts


def gathered(source: NDArray[np.uint8], starts: Integers, lengths: Integers) -> Texts:
    """Copies of texts that lie anywhere in the source."""
    offsets = offsets_of(lengths)
    data = np.zeros(offsets[-1] + TEXT_PADDING, np.uint8)
    for first in range(0, len(starts), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        _copy(source, starts[chunk], data, offsets[:-1][chunk], lengths[chunk])
    return Texts(data, offsets)


def offsets_of(lengths: NDArray[Any]) -> Integers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def windows(data: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    """An item of this type at every byte."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def _copy(
    source: NDArray[np.uint8],
    starts: Integers,
    target: NDArray[np.uint8],
    places: Integers,
    lengths: Integers,
) -> None:
    """A text of from w up to 2w bytes is its first w and its last w, so each power of two takes two moves."""
    classes = np.frexp(lengths.astype(np.float64))[1]
    for exponent in np.flatnonzero(np.bincount(classes)[1:]).tolist():
        width, rows = 1 << exponent, np.flatnonzero(classes == exponent + 1)
        dtype = f"u{width}" if width <= 8 else f"V{width}"
        sources, targets = windows(source, dtype), windows(target, dtype)
        start, place, rest = starts[rows], places[rows], lengths[rows] - width
        targets[place] = sources[start]
        targets[place + rest] = sources[start + rest]


def joined(tables: Sequence[Columns], texts: Sequence[int]) -> list[Column]:
    """The rows of one table or more, end to end. `texts` are the places of the columns of bytes."""
    pieces = list(zip(*tables, strict=True))
    columns: list[Column] = []
    for place, arrays in enumerate(pieces):
        if place in texts:
            data = np.concatenate([*arrays, np.zeros(TEXT_PADDING, np.uint8)])
            columns.append(Texts(data, offsets_of(np.concatenate(pieces[place + 1]))))
        elif place - 1 not in texts:
            columns.append(_end_to_end(arrays))
    return columns


def _end_to_end(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """With no copy, if they are the slices that make up an array."""
    whole = arrays[0].base
    if type(whole) is np.ndarray and whole.flags.owndata and whole.shape == (sum(map(len, arrays)),):
        if len(arrays) == 1 and (arrays[0].dtype, arrays[0].strides) == (whole.dtype, whole.strides):
            return whole
        ends = itertools.accumulate(map(len, arrays))
        slices = (whole[end - len(array) : end] for array, end in zip(arrays, ends, strict=True))
        if all(a.__array_interface__ == b.__array_interface__ for a, b in zip(arrays, slices, strict=True)):
            return whole
    return np.concatenate(arrays)


def viewed(table: Columns, texts: Sequence[int]) -> list[Column]:
    """As `joined` of one table, with no copy and so no padding: for slicing and reading only."""
    return [
        Texts(array, offsets_of(table[place + 1])) if place in texts else array
        for place, array in enumerate(table)
        if place - 1 not in texts
    ]


def packed(columns: Iterable[Column]) -> Columns:
    """Undoes `joined`."""
    pairs = ((each.content, each.lengths) if isinstance(each, Texts) else (each,) for each in columns)
    return tuple(itertools.chain.from_iterable(pairs))
