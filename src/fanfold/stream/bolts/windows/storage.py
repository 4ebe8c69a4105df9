"""A window's state on disk. Format 1: three tables of numbered pickles, and the facts that go with them.

What fanfold adds to the user's values is built-in types and arrays, so no class of its own is named.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from fanfold.errors import CheckpointError
from fanfold.stream.bolts.windows.arrivals import Arrival
from fanfold.stream.bolts.windows.extraction import Extracted
from fanfold.stream.bolts.windows.rows import Rows, Window
from fanfold.stream.failures import Failure
from fanfold.stream.messages import Batch, DeadLetter
from fanfold.stream.protocol import DEAD, MAIN, Context
from fanfold.stream.state import Store
from fanfold.stream.values import Columns, Values, as_list

Table = Literal["arrivals", "held", "outbox"]

_TABLES: tuple[Table, ...] = "arrivals", "held", "outbox"
_PROTOCOL = 5
_OWN_CLASSES: dict[str, Any] = {MAIN: Window, DEAD: DeadLetter}


class Storage:
    """Changes gather until `commit`, which makes them all or none. With no state folder it does nothing."""

    def __init__(self, context: Context, definition: Mapping[str, Any]) -> None:
        self._store = Store(context, definition, durable=True) if context.state else None
        self._changes: list[tuple[str, tuple[Any, ...]]] = []
        if self._store is not None:
            with self._store.transaction() as database:
                for table in _TABLES:
                    database.execute(
                        f"CREATE TABLE IF NOT EXISTS {table} (number INTEGER PRIMARY KEY, data BLOB)"
                    )

    def facts(self) -> Any:
        return self._store and self._store.get("window")

    def arrivals(self) -> dict[int, Arrival]:
        return {
            number: Arrival(Batch(_values(tuples), *identity), Extracted._make(map(_values, columns)))
            for number, ((tuples, *identity), columns) in self._read("arrivals")
        }

    def held(self) -> list[Rows]:
        return [Rows._make(map(_values, columns)) for _, columns in self._read("held")]

    def outbox(self) -> dict[int, tuple[str, list[Any]]]:
        return {
            number: (
                stream,
                list(map(_OWN_CLASSES[stream]._make, items)) if stream in _OWN_CLASSES else items,
            )
            for number, (stream, items) in self._read("outbox")
        }

    def add_arrival(self, number: int, arrival: Arrival) -> None:
        batch = arrival.batch
        identity = batch.lane, batch.offsets, batch.route, batch.ordinals
        self._add(
            "arrivals", number, ((_plain(batch.values), *identity), tuple(map(_plain, arrival.columns)))
        )

    def add_held(self, rows: Rows) -> None:
        self._add("held", None, tuple(map(_plain, rows)))

    def add_output(self, number: int, stream: str, values: Values) -> None:
        items = as_list(values)
        self._add("outbox", number, (stream, list(map(tuple, items)) if stream in _OWN_CLASSES else items))

    def remove(self, table: Table, numbers: Iterable[int] | None = None) -> None:
        if self._store is not None and numbers is None:
            self._changes.append((f"DELETE FROM {table}", ()))
        elif self._store is not None and numbers is not None:
            self._changes += [(f"DELETE FROM {table} WHERE number = ?", (number,)) for number in numbers]

    def commit(self, facts: Any) -> None:
        if self._store is not None and self._changes:
            with self._store.transaction() as database:
                for statement, parameters in self._changes:
                    database.execute(statement, parameters)
                self._store.put("window", facts)
            self._changes.clear()

    def close(self, completed: bool) -> None:
        if self._store is not None:
            self._store.close(remove=completed)

    def _add(self, table: Table, number: int | None, item: Any) -> None:
        if self._store is not None:
            self._changes.append(
                (f"INSERT INTO {table} VALUES (?, ?)", (number, pickle.dumps(item, _PROTOCOL)))
            )

    def _read(self, table: Table) -> list[tuple[int, Any]]:
        if self._store is None:
            return []
        with self._store.transaction() as database:
            rows = database.execute(f"SELECT number, data FROM {table} ORDER BY number").fetchall()
        try:
            return [(number, pickle.loads(data)) for number, data in rows]
        except Exception as error:
            raise CheckpointError(f"cannot read the tuples in {self._store.path}: {error}.") from None


def unstorable(arrival: Arrival) -> list[Failure]:
    failures: list[Failure] = []
    columns = [as_list(each) for each in (arrival.batch.values, *arrival.columns) if each is not None]
    for place, row in enumerate(zip(*columns, strict=True)):
        try:
            pickle.dumps(row, _PROTOCOL)
        except Exception as error:
            error.add_note("A window that keeps state stores its tuples with pickle.")
            failures.append((place, error))
    return failures


def _plain(values: Values | None) -> Any:
    return (values.cls, *map(_plain, values.fields)) if isinstance(values, Columns) else values


def _values(plain: Any) -> Any:
    return Columns(tuple(map(_values, plain[1:])), plain[0]) if isinstance(plain, tuple) else plain
