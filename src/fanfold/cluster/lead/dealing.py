"""Rank 0 cuts a round into tasks, in order, asking the caller for their data as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from fanfold.cluster.lead.sizing import Sizing
from fanfold.cluster.messages import Listed, Measure, Measured, Place, Round, Task, WantPiece, WantWindow
from fanfold.compiler.ir import MAX_POSITIONS

# The caller keeps a piece until its round is over, and one from a stream holds its data.
_MOST_BYTES_A_ROUND = 1 << 28
_RUNS_PER_LOAD = 2  # a piece is split only if that leaves each part this much more running than loading


class Table(Protocol):
    """What a dealer needs of the round."""

    limit: int

    def ask(self, question: Any) -> Any: ...

    def send(self, ranks: Iterable[int], message: Any) -> None: ...

    def has_file(self, rank: int, file: int | None) -> bool: ...

    def lacks_any(self, rank: int) -> bool: ...

    def now(self) -> float: ...


class SpanDealer:
    def __init__(self, round: Round, table: Table, sizing: Sizing, ranks: int) -> None:
        self._round, self._table, self._sizing, self._ranks = round, table, sizing, ranks
        self._count = 0
        self._next = round.start
        self.is_cut = False
        self.measured: list[Measured] = []

    @property
    def _stop(self) -> int:
        return min(self._round.stop, self._table.limit)

    @property
    def is_spent(self) -> bool:
        return self._next >= self._stop or (self.is_cut and self._count > 0)

    @property
    def end(self) -> int:
        """Once all that was dealt has run."""
        return self._next

    def even_size(self) -> int | None:
        """Of the tasks of a deal to every rank."""
        return self._sizing.size(None, 0, self._stop - self._next)

    def next_for(self, rank: int, size: int | None, *, is_idle: bool) -> Task | None:
        """None if there is nothing for it just now."""
        if self.is_spent:
            return None
        size = size or self._sizing.size(rank, self._stop - self._round.start, self._stop - self._next)
        task = self.again(Task(self._count, self._next, min(self._next + size, self._stop)), rank)
        self._count, self._next = self._count + 1, task.stop
        return task

    def again(self, task: Task, rank: int) -> Task:
        """With its data, for this rank."""
        if not self._round.windowed:
            return task
        wanted = WantWindow(self._round.number, task.start, task.stop, self._table.lacks_any(rank))
        stop, data = self._table.ask(wanted)
        return task._replace(stop=stop, data=data)

    def start_of(self, task: Task) -> int:
        """None of its records is before this."""
        return task.start

    def holder_of(self, task: Task) -> int | None:
        """The only rank that can run it, if there is one."""
        return None

    @property
    def awaited_holder(self) -> int | None:
        """The rank without which the dealing cannot go on, if there is one."""
        return None

    @property
    def awaited_file(self) -> int | None:
        """The file that the next task needs, if that is known."""
        return None

    @property
    def is_waiting_on_tasks(self) -> bool:
        """Whether those that have been dealt must reach their ranks before there can be more."""
        return False

    def weight_of(self, task: Task, records: int) -> float:
        return 0.0

    def note(self, measured: Measured) -> None:
        pass

    def chase(self, is_suspect: Callable[[int, float], bool], helpers: list[int]) -> None:
        pass


@dataclass
class _Piece:
    number: int
    first: int | None = None
    length: int | None = None
    weight: int = 0
    file: int | None = None
    holder: int | None = None
    loaders: dict[int, float] = field(default_factory=dict)  # since when each rank has had it


class PieceDealer(SpanDealer):
    """A piece's first position is known only once those before it have been loaded, wherever that was.

    A light piece is dealt whole without waiting for that: its rank loads it, says how long it is, and is told
    where it starts. A heavy one is measured first, and then shared out as spans.
    """

    def __init__(self, round: Round, table: Table, sizing: Sizing, ranks: int) -> None:
        super().__init__(round, table, sizing, ranks)
        pieced = round.pieced
        assert pieced is not None
        self._pieces = {known.number: _Piece(*known) for known in pieced.live}
        self._dealing = pieced.live[0].number if pieced.live else pieced.number
        self._unplaced, self._placed_end = pieced.number, pieced.first
        self._input_end = pieced.first if pieced.is_last else MAX_POSITIONS
        self._last = pieced.number if pieced.is_last else None  # the number of the first that is not there
        self._weight_to_come = pieced.weight
        self._listed: Listed | None = None  # the piece being dealt
        self._latest: dict[int, int] = {}  # the piece of each rank's last task
        self._arrived: dict[int, Measured] = {}
        self._bytes = 0
        self._typical: Measured | None = None

    @property
    def _stop(self) -> int:
        return min(super()._stop, self._input_end)

    def _first_of(self, number: int) -> int:
        """Or the least that it can be."""
        piece = self._pieces.get(number)
        return self._placed_end if piece is None or piece.first is None else piece.first

    @property
    def end(self) -> int:
        return min(max(self._next, self._first_of(self._dealing)), self._round.stop, self._input_end)

    @property
    def is_spent(self) -> bool:
        is_cut = (self.is_cut or self._bytes > _MOST_BYTES_A_ROUND) and self._count > 0
        return is_cut or self._dealing == self._last or self.end >= self._stop

    def even_size(self) -> None:
        return None

    def next_for(self, rank: int, size: int | None, *, is_idle: bool) -> Task | None:
        while not self.is_spent and (piece := self._current()) is not None:
            if (
                piece.first is not None
                and piece.length is not None
                and self.end >= piece.first + piece.length
            ):
                self._turn()
                continue
            if piece.holder not in (None, rank) or not (is_idle or self._table.has_file(rank, piece.file)):
                return None
            if piece.first is not None:
                return self._span_of(piece, rank, size)
            if piece.loaders:
                return None
            if piece.holder is None and not self._is_light(piece):
                self._have_measured(piece, rank)
                return None
            piece.loaders[rank] = self._table.now()
            task = self._numbered(Task(0, self._round.start, self._round.stop, piece=piece.number), rank)
            self._turn()
            return task
        return None

    def _current(self) -> _Piece | None:
        if self._listed is None:
            listed = self._table.ask(WantPiece(self._round.number, self._dealing, False))
            if not listed:
                self._last = self._dealing if listed is False else None
                return None
            self._listed = listed
            self._bytes += listed.data.size
            if self._dealing not in self._pieces and self._weight_to_come is not None:
                self._weight_to_come -= listed.weight
            piece = self._pieces.setdefault(self._dealing, _Piece(self._dealing))
            piece.weight, piece.file, piece.holder = listed[1:]
        return self._pieces[self._dealing]

    def _turn(self) -> None:
        self._dealing, self._listed = self._dealing + 1, None

    def _to_come(self, piece: _Piece) -> float:
        """About how many more pieces there are like it."""
        return (self._weight_to_come or 0) / max(piece.weight, 1)

    def _is_light(self, piece: _Piece) -> bool:
        if self._typical is None or not self._sizing.is_known:
            return self._to_come(piece) >= 2 * self._ranks
        seconds = self._typical.length / self._sizing.rate()
        return seconds <= 2 * max(self._sizing.task_seconds, _RUNS_PER_LOAD * self._typical.seconds)

    def _span_of(self, piece: _Piece, rank: int, size: int | None) -> Task:
        assert piece.first is not None and piece.length is not None
        start, stop = self.end, min(piece.first + piece.length, self._stop)
        to_come = min(int(self._to_come(piece) * piece.length), self._stop - stop)
        if size is None:
            total = stop - max(piece.first, self._round.start) + to_come
            size = self._sizing.size(rank, total, stop - start + to_come)
            if self._typical is not None and self._sizing.is_known and to_come:
                size = max(size, int(_RUNS_PER_LOAD * self._typical.seconds * self._sizing.rate(rank)))
        self._next = min(start + size, stop)
        return self._numbered(Task(0, start, self._next, piece=piece.number), rank)

    def _numbered(self, task: Task, rank: int) -> Task:
        self._count += 1
        return self.again(task._replace(number=self._count - 1), rank)

    def again(self, task: Task, rank: int) -> Task:
        assert task.piece is not None
        piece = self._pieces[task.piece]
        data = None if self._latest.get(rank) == piece.number else self._data_for(piece, rank)
        self._latest[rank] = piece.number
        if piece.first is None:
            piece.loaders.setdefault(rank, self._table.now())
        return task._replace(data=data, first=piece.first)

    def _data_for(self, piece: _Piece, rank: int) -> Any:
        carried = not self._table.has_file(rank, piece.file)
        if self._listed is not None and piece.number == self._dealing and not carried:
            return self._listed.data
        return self._table.ask(WantPiece(self._round.number, piece.number, carried)).data

    def _have_measured(self, piece: _Piece, rank: int) -> None:
        piece.loaders[rank] = self._table.now()
        self._table.send([rank], Measure(self._round.number, piece.number, self._data_for(piece, rank)))

    def note(self, measured: Measured) -> None:
        if measured.length:
            self._typical = measured
        if measured.piece >= self._unplaced:
            self._arrived[measured.piece] = measured
        while (measured_next := self._arrived.pop(self._unplaced, None)) is not None:
            self._place(self._pieces[self._unplaced], measured_next)
            self._unplaced += 1

    def _place(self, piece: _Piece, measured: Measured) -> None:
        piece.first, piece.length = MAX_POSITIONS, 0  # as is right after a fault in the input
        if self._input_end == MAX_POSITIONS:
            piece.first, piece.length = self._placed_end, measured.length
            self._placed_end += measured.length
            self.measured.append(measured)
            if measured.error is not None or measured.unreadable is not None:
                self._input_end = self._placed_end
        self._table.send(piece.loaders, Place(self._round.number, piece.number, piece.first))

    def chase(self, is_suspect: Callable[[int, float], bool], helpers: list[int]) -> None:
        """Every later piece is waiting to hear how long this one is, so another rank finds out."""
        piece = self._pieces.get(self._unplaced)
        if piece is None or not piece.loaders or piece.holder is not None:
            return
        if all(is_suspect(rank, since) for rank, since in piece.loaders.items()):
            if (helper := next((rank for rank in helpers if rank not in piece.loaders), None)) is not None:
                self._have_measured(piece, helper)

    def start_of(self, task: Task) -> int:
        assert task.piece is not None
        return max(task.start, self._first_of(task.piece))

    def holder_of(self, task: Task) -> int | None:
        return None if task.piece is None else self._pieces[task.piece].holder

    def weight_of(self, task: Task, records: int) -> float:
        piece = self._pieces[task.piece or 0]
        return piece.weight * records / piece.length if piece.length else 0.0

    @property
    def awaited_holder(self) -> int | None:
        return None if self._listed is None or self.is_spent else self._listed.holder

    @property
    def is_waiting_on_tasks(self) -> bool:
        return self._unplaced < self._dealing

    @property
    def awaited_file(self) -> int | None:
        return None if self._listed is None else self._listed.file
