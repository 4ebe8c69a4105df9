"""A dictionary's fillings, kept within the memory budget and read back in key order.

What outgrows its share of the budget is merged and, if still too large, written out as a sorted run of
small blocks. Merging takes several times the memory of what it merges, which is why the shares are small.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from fanfold.compiler import ir
from fanfold.partials import unions
from fanfold.partials.budget import memory_budget, return_freed_memory
from fanfold.partials.fillings import Key, Ordered, Ownership, merged
from fanfold.partials.formats import Combine, Interned, Keyed, Run
from fanfold.partials.spilling import SpillFile, Stored, size_of

# The parts of a dictionary's budget that these may take:
_DEVICE_SHARE = 6  # the tables of all workers, and again the fillings that they hold
_TOTAL_SHARE = 6  # the fillings of a partial
_BATCH_SHARE = 16  # the blocks read for one step of merging runs
_BLOCK_SHARE = 384
_LEAST_BLOCK = 1 << 13
_MOST_RUNS = 64  # merged at once; up to a block of each is carried from step to step
_MOST_FILLINGS = 8  # held without thought of merging them
_PRUNED_BYTES = 1 << 22  # rows that are mostly thrown away are best sorted while they are in the cache


class Gatherer:
    """Takes the fillings of one worker's dictionary."""

    def __init__(
        self,
        accumulators: Sequence[ir.Accumulator],
        owners: Sequence[tuple[int, int]],
        place: int,
        combine: Combine,
        workers: int,
    ) -> None:
        self._ownership = Ownership.of(accumulators, owners, place, combine)
        self._share = _budget(self._ownership) // (_DEVICE_SHARE * workers)
        # Workers drain at once, so each can sort its own keys rather than leave them all to one thread.
        self._sorts = workers > 1 and self._ownership.merges_in_order
        self._held = Keyed(())
        self._file: SpillFile | None = None
        owned = self._ownership.owned.values()
        is_pruned = bool(owned) and all(isinstance(each, ir.Append) and each.keep for each in owned)
        # How much the device's dictionary and tables may hold before it sets them aside.
        self.limit_bytes = min(self._share, _PRUNED_BYTES) if is_pruned else self._share

    def add(self, filling: Interned) -> None:
        """The filling's arrays are kept, so the device must not write in them again."""
        if not filling.count:
            return
        if self._sorts and filling.count >= unions.LEAST_KEYS:
            filling = merged(self._ownership, [filling])
        if self._held.fillings and size_of((*self._held.fillings, filling)) > self._share:
            # Room is made first, as merging the two together would take twice as much.
            self._hold(self._held, self._share - size_of(filling))
        self._hold(Keyed((*self._held.fillings, filling), self._held.runs), self._share)

    def _hold(self, part: Keyed, share: int) -> None:
        self._held = _within(self._ownership, part, share, self._file) if part.fillings else part
        self._file = _file_of(self._held) or self._file

    def take(self) -> Keyed:
        held, self._held = self._held, Keyed(())
        return held


def merge_keyed(ownership: Ownership, parts: Sequence[Keyed]) -> Keyed:
    fillings = tuple(filling for part in parts for filling in part.fillings)
    total = Keyed(fillings, tuple(run for part in parts for run in part.runs))
    return _within(ownership, total, _budget(ownership) // _TOTAL_SHARE, _file_of(total))


def is_spilled(ownership: Ownership, part: Keyed) -> bool:
    """Whether it is too large to be finished in memory."""
    return bool(part.runs) or size_of(part.fillings) > _budget(ownership) // _TOTAL_SHARE


def in_order(ownership: Ownership, part: Keyed) -> Iterator[Interned]:
    """Merged fillings, at least one, each of whose keys are below all those of the next."""
    if not is_spilled(ownership, part):
        yield merged(ownership, part.fillings)
        return
    return_freed_memory()
    runs = list(part.runs)
    if fillings := [filling for filling in part.fillings if filling.count]:
        runs.append(_run(ownership, [merged(ownership, fillings)], _file_of(part) or SpillFile()))
    while len(runs) > _MOST_RUNS:
        runs.sort(key=len)
        count = min(len(runs) - _MOST_RUNS + 1, _MOST_RUNS)
        runs[:count] = [_run(ownership, _merged_runs(ownership, runs[:count]), SpillFile())]
    yield from _merged_runs(ownership, runs)


def _budget(ownership: Ownership) -> int:
    return memory_budget() // ownership.dictionaries


def _file_of(part: Keyed) -> SpillFile | None:
    return part.runs[-1][0][1].file if part.runs else None


def _within(ownership: Ownership, part: Keyed, share: int, file: SpillFile | None) -> Keyed:
    sizes = [size_of(filling) for filling in part.fillings]
    # Waiting until the rest outweigh the largest means that a key is merged only a few times.
    is_scattered = len(sizes) > _MOST_FILLINGS and sum(sizes) > 4 * max(sizes)
    if sum(sizes) <= share and not is_scattered:
        return part
    whole = merged(ownership, part.fillings)
    if size_of(whole) <= share * 2 // 3:
        return Keyed((whole,), part.runs)
    return Keyed((), (*part.runs, _run(ownership, [whole], file or SpillFile())))


def _block_bytes(ownership: Ownership) -> int:
    return max(_budget(ownership) // _BLOCK_SHARE, _LEAST_BLOCK)


def _run(ownership: Ownership, fillings: Iterable[Interned], file: SpillFile) -> Run:
    size = _block_bytes(ownership)
    blocks = (block for each in fillings for block in Ordered(ownership, each).blocks(size))
    return tuple((first, file.store(pickle.dumps(block, pickle.HIGHEST_PROTOCOL))) for first, block in blocks)


def _merged_runs(ownership: Ownership, runs: Sequence[Run]) -> Iterator[Interned]:
    """Blocks are read in order of their first keys, so any key below that of the next one is complete."""
    blocks: list[tuple[Key, Stored]] = sorted((block for run in runs for block in run), key=itemgetter(0))
    batch_bytes = _budget(ownership) // _BATCH_SHARE
    batch: list[Interned] = []
    loaded = 0
    for first, stored in blocks:
        if loaded >= batch_bytes:
            whole = merged(ownership, batch)
            ordered = Ordered(ownership, whole)
            complete = ordered.count_below(first)
            batch, loaded = [ordered.cut(complete, whole.count)], 0
            if complete:
                yield ordered.cut(0, complete)
            del whole, ordered
        batch.append(pickle.loads(stored.load()))
        loaded += stored.size
    whole = merged(ownership, batch)
    del batch
    yield whole
