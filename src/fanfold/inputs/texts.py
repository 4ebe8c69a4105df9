"""Lists and arrays of `bytes` or `str`, packed into one buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler.addresses import Delimited, address_of, padded
from fanfold.compiler.intrinsics import at
from fanfold.errors import InputError
from fanfold.library.text import Bytes, Str
from fanfold.structs import dataclass


@dataclass(frozen=True, eq=False)
class Texts:
    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # where each text starts, and then where the last one ends
    view: type[Bytes | Str]

    @property
    def types(self) -> tuple[str, ...]:
        return (self.view.stands_for.__name__,)

    @property
    def length(self) -> int:
        return len(self.offsets) - 1

    def record(self, position: int) -> tuple[Any, ...]:
        start = at(self.offsets, position)
        return (self.view(address_of(self.data, start), at(self.offsets, np.int64(position) + 1) - start),)


def text_class(array: NDArray[Any]) -> type | None:
    """`bytes` or `str`, if that is what every record of the array is. pandas keeps text as objects."""
    if array.ndim != 1:
        return None
    if array.dtype.kind != "O":
        return {"S": bytes, "U": str, "T": str}.get(array.dtype.kind)
    return next((cls for cls in (str, bytes) if all(isinstance(item, cls) for item in array)), None)


def text_source(items: Sequence[Any], cls: type) -> Texts:
    try:
        encoded = list(map(str.encode, items)) if cls is str else items
    except UnicodeEncodeError as error:
        raise InputError(
            f"record {items.index(error.object):,} has a lone surrogate, which UTF-8 cannot hold. "
            'Pass bytes, or run with on="python".'
        ) from None
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    data = padded(np.frombuffer(b"".join(encoded), np.uint8)).view(Delimited)
    data.offsets = offsets
    return Texts(data, offsets, Str if cls is str else Bytes)
