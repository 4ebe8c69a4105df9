"""Values on their way from the caller to the ranks: a pickle, with the memory of its arrays beside it.

Memory is sent once, however many arrays view it, and not at all if the ranks have it already.
"""

from __future__ import annotations

import bisect
import itertools
import pickle
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fanfold.cluster.protocol import Bytes
from fanfold.compiler.addresses import padded
from fanfold.compiler.snapshot import is_unchanging, owner_of
from fanfold.devices.python.shipping import SetAside
from fanfold.inputs.files.extents import extent
from fanfold.inputs.files.paths import File
from fanfold.inputs.mapped import FileMapping

_OWN, _SCENE, _RESIDENT, _FILE = range(4)


class Parcel(NamedTuple):
    pickled: Bytes
    extents: list[Bytes]  # apart from one another, and in order of address where they were packed
    buffers: list[tuple[int, int, int, int]]  # where each is: which kind of extent, which one, from and to

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(map(len, self.extents))


class Residents:
    """The caller's record of what stays on the ranks: anything immutable, for as long as it lives here."""

    def __init__(self) -> None:
        self._tokens: dict[int, int] = {}
        self._next = itertools.count()
        self._sent: set[int] = set()
        self._dropped: list[int] = []

    def token_of(self, owner: object) -> int:
        if (token := self._tokens.get(id(owner))) is None:
            token = self._tokens[id(owner)] = next(self._next)
            weakref.finalize(owner, self._drop, id(owner)).atexit = False
        return token

    def _drop(self, identity: int) -> None:
        self._dropped.append(self._tokens.pop(identity))

    def news(self, needed: Mapping[int, Callable[[], Parcel]]) -> tuple[dict[int, Parcel], list[int]]:
        """Which of these the ranks lack, and what they can forget. They must then be told."""
        fresh = {token: make() for token, make in needed.items() if token not in self._sent}
        forgotten = [self._dropped.pop() for _ in range(len(self._dropped))]
        self._sent.update(fresh)
        self._sent.difference_update(forgotten)
        return fresh, forgotten

    def restart(self) -> None:
        self._sent.clear()


class Packer:
    """For one job. The arrays of an `ff.const` become residents, if they are met before the brief."""

    def __init__(self, residents: Residents, mappings: Sequence[FileMapping]) -> None:
        self._residents = residents
        self.needed: dict[int, Callable[[], Parcel]] = {}
        self.is_briefed = False
        self._mappings = mappings

    def resident(self, owner: object, make: Callable[[], Parcel]) -> int:
        token = self._residents.token_of(owner)
        self.needed[token] = make
        return token

    def pack(
        self, dump: Callable[[SetAside], bytes], scene: Parcel | None = None, *, carried: bool = True
    ) -> Parcel:
        """Unless it is `carried`, what lies in a mapped file is left for the rank to read."""
        return pack(dump, scene, self._frozen, () if carried else self._mappings)

    def _frozen(self, array: object) -> tuple[int, int] | None:
        if isinstance(base := getattr(array, "base", None), SimpleNamespace):
            array = base.owner
        if not isinstance(array, np.ndarray) or not is_unchanging(array):
            return None
        root = owner_of(array)
        if self.is_briefed and self._residents.token_of(root) not in self.needed:
            return None
        memory = memory_of(root)
        return self.resident(root, lambda: Parcel(memory[:0], [memory], [])), address_of(memory)


def pack(
    dump: Callable[[SetAside], bytes],
    scene: Parcel | None = None,
    frozen: Callable[[object], tuple[int, int] | None] = lambda _: None,
    mappings: Sequence[FileMapping] = (),
) -> Parcel:
    """`frozen` gives the token and the address of the resident memory that an array lies in."""
    aside: list[pickle.PickleBuffer] = []
    pickled = np.frombuffer(dump(aside.append), np.uint8)
    places: dict[int, tuple[int, int, int, int]] = {}
    loose = []
    known = [] if scene is None else scene.extents
    starts = list(map(address_of, known))
    for number, buffer in enumerate(aside):
        memory = np.frombuffer(buffer.raw(), np.uint8)
        low = address_of(memory)
        high, index = low + len(memory), bisect.bisect_right(starts, low) - 1
        if (resident := frozen(memoryview(buffer).obj)) is not None:
            places[number] = _RESIDENT, resident[0], low - resident[1], high - resident[1]
        elif index >= 0 and high <= starts[index] + len(known[index]):
            places[number] = _SCENE, index, low - starts[index], high - starts[index]
        elif holders := [
            place for place, each in enumerate(mappings) if each.low <= low and high <= each.high
        ]:
            shift = mappings[holders[0]].offset - mappings[holders[0]].low
            places[number] = _FILE, holders[0], low + shift, high + shift
        else:
            loose.append((low, high, number, memory))
    bounds: list[list[int]] = []
    for low, high, number, _ in sorted(loose):
        if not bounds or low >= bounds[-1][1]:
            bounds.append([low, high])
        bounds[-1][1] = max(bounds[-1][1], high)
        places[number] = _OWN, len(bounds) - 1, low - bounds[-1][0], high - bounds[-1][0]
    extents = [_bytes_at(low, high, loose) for low, high in bounds]
    return Parcel(pickled, extents, [places[number] for number in range(len(aside))])


def readable(parcel: Parcel) -> Parcel:
    """On a rank. Compiled code may read a little way past the end of a text."""
    return parcel._replace(extents=list(map(padded, parcel.extents)))


def unpack(
    parcel: Parcel,
    residents: Mapping[int, Parcel],
    scene: Parcel | None = None,
    files: Sequence[File] = (),
    loads: Callable[..., Any] = pickle.loads,
) -> Any:
    """The residents and the scene must have been made `readable`."""
    own = readable(parcel).extents

    def buffer(kind: int, index: int, low: int, high: int) -> Bytes:
        if kind == _FILE:
            return padded(np.frombuffer(extent(files[index], low, high, mapped=False).buffer, np.uint8))
        if kind == _RESIDENT:
            return residents[index].extents[0][low:high]
        return (own if kind == _OWN or scene is None else scene.extents)[index][low:high]

    return loads(parcel.pickled.data, buffers=[buffer(*each) for each in parcel.buffers])


def address_of(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def memory_of(array: Any) -> Bytes:
    return _bytes_at(*byte_bounds(array), array) if array.nbytes else np.zeros(0, np.uint8)


def _bytes_at(low: int, high: int, owner: object) -> Bytes:
    interface = {"version": 3, "typestr": "|u1", "shape": (high - low,), "data": (low, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
