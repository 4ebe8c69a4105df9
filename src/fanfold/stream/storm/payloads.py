"""What Storm carries: signed pickles, since anyone who can reach a worker can send it one."""

from __future__ import annotations

import hmac
import io
import pickle
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fanfold.results.brief import cut_repr
from fanfold.stream.failures import survivors
from fanfold.stream.graph import Graph
from fanfold.stream.messages import Batch, Delivery
from fanfold.stream.routing import Router
from fanfold.stream.storm.frames import Part
from fanfold.stream.topology import DEAD_LETTERS
from fanfold.stream.values import as_list

_SEAL_BYTES = 32
_SHOWN_CHARACTERS = 1000
_NOTE = "On Storm, tuples pass from task to task with pickle."


class Unsigned(Exception):
    """The payload was not sealed with this key, and has not been unpickled."""


class Seal:
    """Any thread may use it."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._proven: set[type] = set()

    def sealed(self, value: Any) -> bytes:
        """A class that is met for the first time is unpickled too, while the bad tuple can still be found."""
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(value)
        data = file.getbuffer()
        if not pickler.classes <= self._proven:
            pickle.loads(data)
            self._proven |= pickler.classes
        return hmac.digest(self._key, data, "sha256") + data

    def unsealed(self, payload: bytes) -> Any:
        data = memoryview(payload)[_SEAL_BYTES:]
        if not hmac.compare_digest(hmac.digest(self._key, data, "sha256"), payload[:_SEAL_BYTES]):
            raise Unsigned
        return pickle.loads(data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 5)
        self.classes: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        """Pickle does not call this for its built-in types."""
        self.classes.add(type(value))
        return NotImplemented


class Packer:
    """Makes a task's deliveries into parts. A tuple that cannot travel is a dead letter, with its repr."""

    def __init__(self, graph: Graph, router: Router, seal: Seal) -> None:
        self._places = {name: place for place, name in enumerate(graph.components)}
        self._router, self._seal = router, seal

    def parts(self, deliveries: Sequence[Delivery]) -> list[Part]:
        parts: list[Part] = []
        payloads: dict[tuple[int, str], bytes | None] = {}  # one message may go to many tasks
        for delivery in deliveries:
            if (key := (id(delivery.message), delivery.role)) not in payloads:
                payloads[key], letters = self._packed(delivery)
                parts += self.parts(letters)
            if (payload := payloads[key]) is not None:
                parts.append(Part(payload, self._places[delivery.component], delivery.task))
        return parts

    def unreadable(self, payload: bytes, error: Exception) -> list[Delivery]:
        """The dead letter for a batch that cannot be unpickled here. Its value is the pickle."""
        error.add_note(_NOTE)
        return self._router.dead_letters(Batch([payload[_SEAL_BYTES:]], "a batch", range(1)), [(0, error)])

    def _packed(self, delivery: Delivery) -> tuple[bytes | None, list[Delivery]]:
        component, _, batch, role = delivery
        try:
            return self._seal.sealed((batch, role)), []
        except Exception:
            if not isinstance(batch, Batch):
                raise
        values, failures = list(as_list(batch.values)), []
        for place, value in enumerate(values):
            try:
                Seal(b"").sealed(value)  # a new one, which trusts no class
            except Exception as error:
                error.add_note(_NOTE)
                failures.append((place, error))
                is_letter = component == DEAD_LETTERS
                text = cut_repr(value.value if is_letter else value, _SHOWN_CHARACTERS)
                values[place] = value._replace(value=text) if is_letter else text
        batch = replace(batch, values=values)
        if component == DEAD_LETTERS:
            return self._seal.sealed((batch, role)), []
        rest = batch.select(survivors(len(batch), failures))
        payload = self._seal.sealed((rest, role)) if len(rest) else None
        return payload, self._router.dead_letters(batch, failures)
