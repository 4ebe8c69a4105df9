"""The nonblocking MPI calls that the strategies make. Rank 0 is the root of each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from fanfold.cluster.collectives.flights import Exchange
from fanfold.cluster.protocol import Rank
from fanfold.cluster.wire import Chunk, flat
from fanfold.errors import InputError

Words: TypeAlias = NDArray[np.int64]
# Folds the first array of records into the second.
Fold: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], None]
Operation: TypeAlias = Literal["sum", "min", "or"] | Fold

_STEP_BYTES = 1 << 22  # reduced by one call
_MOST_BYTES = (1 << 31) - 1  # that MPI's counts can say
_INLINE_BYTES = 248  # of a value that travels with its size
_BUILT_IN = {"sum": MPI.SUM, "min": MPI.MIN, "or": MPI.BOR}
# By the handle of the records' datatype. So one MPI operation serves all, where mpi4py allows only 32.
_folds: dict[int, tuple[Fold, np.dtype[Any]]] = {}


class Lane:
    """A communicator. Every rank makes the same calls on it in the same order, one exchange at a time."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()

    def barrier(self) -> Exchange[None]:
        yield [self._comm.Ibarrier()]

    def scatter(self, signal: int, tasks: Sequence[Chunk]) -> Exchange[tuple[int, Chunk]]:
        """The root's signal, and this rank's task. Small tasks take one call."""
        slots = np.zeros((self.size if self.rank == 0 else 0, 3 + _INLINE_BYTES // 8), np.int64)
        if self.rank == 0:
            slots[:, 0], slots[:, 1] = signal, [0, *map(len, tasks[1:])]
            slots[:, 2] = slots[:, 1].max()
            for slot, task in zip(slots[1:], tasks[1:] if slots[0, 2] <= _INLINE_BYTES else (), strict=False):
                slot[3:].view(np.uint8)[: len(task)] = task
        slot = np.empty(slots.shape[1], np.int64)
        yield [self._comm.Iscatter(slots if self.rank == 0 else None, slot)]
        signal, size, largest = slot[:3].tolist()
        task = slot[3:].view(np.uint8)[:size]
        if largest > _INLINE_BYTES:
            task = np.empty(size, np.uint8)
            yield from self._scatter_large(tasks, task, largest)
        return signal, tasks[0] if self.rank == 0 else task

    def _scatter_large(self, tasks: Sequence[Chunk], into: Chunk, largest: int) -> Exchange[None]:
        step = min(_STEP_BYTES, _MOST_BYTES // self.size)
        for start in range(0, largest, step):
            cuts = [into[:0], *(task[start : start + step] for task in tasks[1:])]
            sent = [np.concatenate(cuts), list(map(len, cuts))] if self.rank == 0 else None
            yield [self._comm.Iscatterv(sent, into[start : start + step])]

    def greatest(self, words: Sequence[int]) -> Exchange[list[int]]:
        """Of each word, over the ranks."""
        mine, greatest = np.array(words, np.int64), np.empty(len(words), np.int64)
        yield [self._comm.Iallreduce(mine, greatest, MPI.MAX)]
        numbers: list[int] = greatest.tolist()
        return numbers

    def allgather(self, value: Any) -> Exchange[list[Any]]:
        mine, sizes = flat.packed(value), np.empty(self.size, np.int64)
        size = np.array([len(mine)], np.int64)
        yield [self._comm.Iallgather(size, sizes)]
        if sizes.sum() > _MOST_BYTES:
            raise InputError('the keys are too long for the ranks to agree on: use strategy="master-worker".')
        data = np.empty(sizes.sum(), np.uint8)
        yield [self._comm.Iallgatherv(mine, [data, sizes.tolist()])]
        return list(map(flat.unpacked, np.split(data, np.cumsum(sizes[:-1]))))

    def alltoall(self, chunks: Sequence[Chunk | None]) -> Exchange[list[Chunk] | None]:
        """What each rank had for this one, which may be no bytes. None if no rank had anything for any."""
        told = np.array([(0 if chunk is None else len(chunk), 0) for chunk in chunks], np.int64)
        told[:, 1] = told[:, 0].any()
        heard = np.empty_like(told)
        yield [self._comm.Ialltoall(told, heard)]
        if not heard[:, 1].any():
            return None
        sent = np.concatenate([np.empty(0, np.uint8), *(chunk for chunk in chunks if chunk is not None)])
        data = np.empty(heard[:, 0].sum(), np.uint8)
        yield [self._comm.Ialltoallv([sent, told[:, 0].tolist()], [data, heard[:, 0].tolist()])]
        return np.split(data, np.cumsum(heard[:-1, 0]))

    def reduce(self, arrays: Sequence[tuple[NDArray[Any], Operation]]) -> Exchange[list[NDArray[Any]]]:
        """On the root, each array reduced over the ranks. A built-in operation takes int64, as Open MPI's
        vector code saturates narrower integers. A fold takes records, and must be commutative and not raise.
        """
        totals = [np.empty_like(array) if self.rank == 0 else array for array, _ in arrays]
        datatypes: list[MPI.Datatype] = []
        requests: list[MPI.Request] = []
        posted = 0
        for (array, operation), total in zip(arrays, totals, strict=True):
            if isinstance(operation, str):
                datatype, op = MPI.INT64_T, _BUILT_IN[operation]
            else:
                datatype, op = MPI.BYTE.Create_contiguous(array.itemsize).Commit(), _user_defined()
                datatypes.append(datatype)
                _folds[datatype.handle] = operation, array.dtype
            for mine, theirs in zip(_steps(array), _steps(total), strict=True):
                if posted >= 2 * _STEP_BYTES:  # the library holds a copy of each
                    yield requests
                    requests, posted = [], 0
                into = [theirs, datatype] if self.rank == 0 else None
                requests.append(self._comm.Ireduce([mine, datatype], into, op))
                posted += len(mine)
        yield requests
        for datatype in datatypes:  # not after a fault, when the library may yet use them
            del _folds[datatype.handle]
            datatype.Free()
        return totals

    def send(self, chunk: Chunk, receiver: int) -> Exchange[None]:
        yield [self._comm.Issend(chunk, receiver)]

    def receive(self, sender: int) -> Exchange[Chunk]:
        status = MPI.Status()
        yield [lambda: self._comm.Iprobe(sender, status=status)]
        chunk = np.empty(status.Get_count(MPI.BYTE), np.uint8)
        yield [self._comm.Irecv(chunk, sender)]
        return chunk


def _steps(array: NDArray[Any]) -> Iterator[Chunk]:
    assert array.flags.c_contiguous
    items, step = array.reshape(-1), max(_STEP_BYTES // array.itemsize, 1)
    return (items[start : start + step].view(np.uint8) for start in range(0, len(items), step))


@functools.cache
def _user_defined() -> MPI.Op:
    def apply(incoming: Any, total: Any, datatype: MPI.Datatype) -> None:
        fold, dtype = _folds[datatype.handle]
        if len(total):
            fold(np.frombuffer(incoming, dtype), np.frombuffer(total, dtype))

    return MPI.Op.Create(apply, commute=True)


def lanes_of(rank: Rank, count: int) -> Exchange[list[Lane]]:
    """The rank's communicator and then copies of it, which are kept for as long as it is."""
    comm, lanes = rank.store.get(Lane, (None, None))
    if comm is not rank.comm:
        comm, lanes = rank.store[Lane] = rank.comm, [Lane(rank.comm)]
    while len(lanes) < count:
        copy, request = comm.Idup()
        yield [request]
        lanes.append(Lane(copy))
    kept: list[Lane] = lanes[:count]
    return kept
