"""One run's checkpoint: whether it fits the job, when it is due, and what goes in it."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fanfold.checkpoints import container, parts, tallies
from fanfold.checkpoints.container import START_AFRESH, Frame
from fanfold.checkpoints.forms import integer
from fanfold.checkpoints.identity import Identity, difference, identity_of, refuse_iterators
from fanfold.checkpoints.interrupts import holding_ctrl_c
from fanfold.errors import ArgumentError, CheckpointError, Error
from fanfold.inputs.pieces import Cursor, Pieces
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork

if TYPE_CHECKING:
    from fanfold.planning.compiled import CompiledWork

SECONDS_BETWEEN = 2.0
WORK_PER_SAVE = 25  # times as long as the last save took
_QUICK_SECONDS = 0.25  # a save that takes longer would hold up Ctrl-C


class Checkpoint:
    """Making one touches nothing. Call `resume` before any other method."""

    _work: CompiledWork | PlainWork
    _identity: Identity

    def __init__(self, path: object, inputs: Sequence[Any]) -> None:
        if not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path):
            raise ArgumentError(f"checkpoint= takes the path of a file, not {path!r}.")
        refuse_iterators(inputs)
        self._path = os.path.realpath(os.fsdecode(path))
        self._inputs = inputs
        self._due = 0.0
        self._cost = 0.0  # of the last save, in seconds
        self._is_ours = False
        self.interrupted = False

    def resume(self, call: Call, work: CompiledWork | PlainWork, pieces: Pieces | None) -> tuple[Cursor, Any]:
        """Where the job goes on, and the partial of the records before that: None if there is no file."""
        self._work = work
        with container.opened(self._path) as reader:
            container.check_writable(self._path)
            self._identity = identity_of(call, self._inputs, pieces, compiled=not isinstance(work, PlainWork))
            began = time.perf_counter()
            try:
                found = (Cursor(), None) if reader is None else self._read(reader)
            except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
                if reader is None or isinstance(error, Error):
                    raise
                raise reader.damaged() from error
        self._is_ours = True
        self._schedule(began)
        return found

    def _read(self, reader: container.Reader) -> tuple[Cursor, Any]:
        header, work = next(reader).fields, self._work
        cause = difference(header, self._identity)
        if cause is None and header["shapes"] != self._shapes():
            cause = "the types or shapes of what it accumulates have changed"
        if cause is not None:
            raise CheckpointError(
                f"the checkpoint {self._path} does not fit this job: {cause}. Run the job as it was to "
                f"resume it. {START_AFRESH}"
            )
        cursor = Cursor(*(integer(header["cursor"][name]) for name in Cursor._fields))
        if not cursor.origin <= cursor.first <= cursor.position:
            raise reader.damaged()
        if not isinstance(work, PlainWork):
            return cursor, parts.partial_from(reader, work.outline, work.combine)
        tallies.check_trusted(self._path, reader.status)
        tallied = tallies.tallied_from(self._path, next(reader), self._identity.definitions)
        work.resume(tallied)
        return cursor, tallied

    def _shapes(self) -> list[list[Any]] | None:
        return None if isinstance(self._work, PlainWork) else parts.shapes_of(self._work.outline)

    @property
    def is_due(self) -> bool:
        return self.interrupted or time.perf_counter() >= self._due

    @property
    def is_quick(self) -> bool:
        return self._cost < _QUICK_SECONDS

    def holding_ctrl_c(self) -> contextlib.AbstractContextManager[None]:
        """If it comes inside the block, `interrupted` is set, and the caller raises once it has saved."""

        def hurry() -> None:
            self.interrupted = True

        return holding_ctrl_c(hurry) if self.is_quick else contextlib.nullcontext()

    def save(self, cursor: Cursor, partial: Callable[[], Any]) -> None:
        """Draining the workers is part of the cost of a save, so the partial is asked for here."""
        began = time.perf_counter()
        identity = self._identity
        header = {
            "kind": "header",
            "cursor": {name: int(number) for name, number in cursor._asdict().items()},
            "setting": identity.setting,
            "digests": identity.digests,
            "shapes": self._shapes(),
        }
        frames: Iterable[Frame]
        if isinstance(self._work, PlainWork):
            frames = [tallies.frame_of(partial(), identity.definitions)]
        else:
            frames = parts.frames_of(partial(), self._work.outline)
        container.write(self._path, itertools.chain([Frame(header)], frames))
        self._schedule(began)

    def _schedule(self, began: float) -> None:
        now = time.perf_counter()
        self._cost = now - began
        self._due = now + max(SECONDS_BETWEEN, WORK_PER_SAVE * self._cost)

    def remove(self) -> None:
        """The job is complete."""
        if self._is_ours:
            with contextlib.suppress(OSError):  # the value matters more, and the file still fits the job
                os.unlink(self._path)
