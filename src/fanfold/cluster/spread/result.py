"""What a job gives under `ff.mpi(spread=True)`."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fanfold.cluster.caller.link import Link
from fanfold.cluster.caller.linking import in_caller, link_of
from fanfold.cluster.spread import errands
from fanfold.cluster.spread.errands import Part
from fanfold.cluster.spread.holding import Ticket
from fanfold.cluster.spread.pieces import HeldPairs
from fanfold.cluster.target import Mpi
from fanfold.devices.python.shipping import Shared
from fanfold.errors import ArgumentError
from fanfold.inputs.batches import Batches
from fanfold.inputs.keyed import InStretches
from fanfold.inputs.pieces import InPieces, Pieces
from fanfold.partials.budget import memory_budget
from fanfold.results import KeyedResult
from fanfold.results.building import concatenated, on_disk
from fanfold.results.columns import Column, Fields, Numbers, Objects, Ragged, Strings

_FETCHED_BYTES = 1 << 26  # at a time
_FETCHED_SHARE = 16  # of the memory budget, if that is less
_GATHERED_SHARE = 4  # a larger result is put on disk


class Claim:
    """The ranks keep their parts for as long as this lives in the caller."""

    def __init__(self) -> None:
        self.shared = Shared()


class SpreadResult(InPieces):
    """A keyed result that lies on the ranks, each holding one range of its keys.

    It can be the input of another job, whose mapper takes (key, value). On the same ranks, none of it moves.
    """

    def __init__(
        self,
        target: Mpi,
        ticket: Ticket,
        parts: Sequence[Part],
        claim: Claim | None,
        whole: KeyedResult | None,
    ) -> None:
        """It is `whole`, and on no rank, if a rank was lost while it was made."""
        self._target = replace(target, on="python", strategy="master-worker", window=None, spread=False)
        self._ticket, self._claim, self._whole = ticket, claim, whole
        self._parts = [part for part in parts if part.length] or [parts[0]]

    def __len__(self) -> int:
        return sum(part.length for part in self._parts)

    def __repr__(self) -> str:
        place = "the caller" if self._whole is not None else f"{len(self._parts)} of the ranks"
        return f"<SpreadResult: {len(self):,} keys on {place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """For the other ranks of a script under mpiexec, which leave all to rank 0."""
        return SpreadResult, (self._target, self._ticket, self._parts, None, self._whole)

    def gather(self) -> KeyedResult:
        """The whole result, here. One that is past the memory budget is mapped from temporary files."""
        if self._whole is not None:
            return self._whole
        return in_caller(self._target, self._gathered_through)

    def to_parquet(self, folder: str | os.PathLike[str]) -> list[str]:
        """Each rank writes its part in this folder, on its own host. Gives the paths, in key order."""
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentError(f"to_parquet() needs the path of a folder, not {type(folder).__name__}.")
        options: Any = {"ticket": self._ticket, "folder": os.path.abspath(os.path.expanduser(folder))}

        def write(link: Link) -> list[str]:
            if self._whole is not None:
                errands.write_staged(self._whole, options["folder"], 0, self._ticket)
                return [errands.publish(0, **options)]
            holders = [part.holder for part in self._parts]
            self._errand(link, errands.stage, holders, options)
            return self._errand(link, errands.publish, holders, options)

        return in_caller(self._target, write)

    def open(self, *, compiled: bool) -> Pieces:
        return InStretches(self.gather()).open(compiled=compiled)

    def _as_input(self, link: Link, *, compiled: bool, leads: bool) -> InPieces | KeyedResult:
        if self._whole is not None or link_of(self._target) is not link:
            return self.gather()
        forms = {_form(part.form) for part in self._parts}
        is_irregular = len(forms) > 1 or None in forms  # so that only the whole can say what its types are
        if not leads or (compiled and is_irregular):
            return self._gathered_through(link)
        return HeldPairs(self._ticket, self._parts)

    def _gathered_through(self, link: Link) -> KeyedResult:
        is_large = sum(part.size for part in self._parts) > memory_budget() // _GATHERED_SHARE
        stretches = self._stretches(link)
        pairs = on_disk(stretches) if is_large else concatenated(list(stretches))
        assert isinstance(pairs, Fields)
        keys, values = pairs.columns
        return KeyedResult(keys, values, self._parts[0].ordered)

    def _stretches(self, link: Link) -> Iterator[Column]:
        shared = Shared() if self._claim is None else self._claim.shared
        size = min(_FETCHED_BYTES, memory_budget() // _FETCHED_SHARE)
        for part in self._parts:
            step = max(size * part.length // max(part.size, 1), 1)
            for start in range(0, max(part.length, 1), step):
                options = {"ticket": self._ticket, "start": start, "stop": min(start + step, part.length)}
                (data,) = self._errand(link, errands.fetch, [part.holder], options)
                yield shared.loads_reply(data)

    def _errand(
        self, link: Link, function: Callable[..., Any], holders: list[int], options: Any
    ) -> list[Any]:
        from fanfold.cluster.spread.running import run_errand

        return run_errand(self._target, link, function, holders, options)


def with_spread_results_placed(inputs: Sequence[Any], link: Link, *, compiled: bool) -> list[Any]:
    """The inputs of a job on these ranks. Beside another input that comes in pieces, one is gathered."""
    leads = sum(isinstance(each, InPieces | Batches) for each in inputs) == 1
    return [
        each._as_input(link, compiled=compiled, leads=leads) if isinstance(each, SpreadResult) else each
        for each in inputs
    ]


def _form(column: Column) -> Hashable:
    """Equal for columns that compiled code reads alike. None if that depends on what is in them."""
    match column:
        case Numbers(data, weak):
            return data.dtype, data.shape[1:], weak
        case Strings(_, cls):
            return cls
        case Fields(columns, cls, names):
            forms = tuple(map(_form, columns))
            return None if None in forms else (forms, cls, names)
        case Ragged(_, elements, form):
            return (inner := _form(elements)) and (inner, form)
    return None if isinstance(column, Objects) else type(column)
