"""What a task keeps for a restart: an SQLite file of its own, in the topology's state folder."""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fanfold.errors import CheckpointError
from fanfold.stream.protocol import Context

VERSION = 1
_APPLICATION = int.from_bytes(b"ffst")
_LOCK_SECONDS = 1.0  # a task that has just been killed may still hold its file


class Store:
    """One process has it at a time. A commit survives kill -9; after a power cut the file is whole, but may
    lack the last commits unless it is `durable`.

    `definition` is what must not have changed since the file was made, for its contents to make sense.
    """

    def __init__(self, context: Context, definition: Mapping[str, Any], *, durable: bool) -> None:
        assert context.state is not None
        self.path: Path = context.state / context.topology / f"{context.component}.{context.task}.sqlite"
        with self._explained():
            context.state.mkdir(parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self.database = sqlite3.connect(self.path, _LOCK_SECONDS, isolation_level=None)
            try:
                self._open(json.loads(json.dumps({**definition, "parallelism": context.tasks})), durable)
            except BaseException:
                self.database.close()
                raise

    def _open(self, definition: dict[str, Any], durable: bool) -> None:
        execute = self.database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        marks = execute("PRAGMA application_id").fetchone()[0], execute("PRAGMA user_version").fetchone()[0]
        if marks[0] != _APPLICATION and execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            raise CheckpointError(f"{self.path} is not fanfold's stream state.")
        if marks[1] > VERSION:
            raise CheckpointError(
                f"{self.path} has format {marks[1]}, from a later fanfold. Upgrade fanfold."
            )
        execute("PRAGMA journal_mode = WAL")
        execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self.transaction():
            execute(f"PRAGMA application_id = {_APPLICATION}")
            execute(f"PRAGMA user_version = {VERSION}")
            execute("CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            if (before := self.get("definition")) is None:
                self.put("definition", before := definition)
        for name in definition | before:
            if before.get(name) != definition.get(name):
                raise CheckpointError(
                    f"{self.path} was made with {name} {before.get(name)}, not {definition.get(name)}. "
                    "Change it back, or delete the topology's state to start afresh."
                )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self.database:
            self.database.execute("BEGIN IMMEDIATE")
            yield self.database

    def get(self, name: str) -> Any:
        with self._explained():
            row = self.database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return None if row is None else json.loads(row[0])

    def put(self, name: str, value: Any) -> None:
        with self._explained():
            self.database.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def close(self, remove: bool) -> None:
        self.database.close()
        if remove:
            self.path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # other tasks' files are still there
                self.path.parent.rmdir()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise CheckpointError(f"{self.path} is in use: the topology is running already.") from None
            raise CheckpointError(f"cannot keep the stream's state in {self.path}: {error}.") from None
