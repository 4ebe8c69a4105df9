"""A Redis Stream as a spout, through a consumer group."""

from __future__ import annotations

import dataclasses
import json
import numbers
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fanfold.checks import positive_integer
from fanfold.errors import ArgumentError, InputError, ServerError
from fanfold.stream.encoding import Parse, checked_function, parsed_chunk
from fanfold.stream.protocol import CHUNK_BYTES, Chunk, Context, Reader, Spout
from fanfold.stream.redis.link import DEFAULT_URL, POLL_SECONDS, Link, Unreachable, checked_key

# An offset is an entry's id in one integer.
_SEQUENCE_BITS, _MILLISECOND_BITS = 20, 42
_MOST_ENTRIES = 4096

_FLOOR = """
local pending = redis.call('XPENDING', KEYS[1], ARGV[1])
if pending[1] > 0 then return {pending[2], 0} end
for _, group in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
    if group[2] == ARGV[1] then return {group[8], 1} end
end
"""


def from_redis_stream(
    key: str,
    *,
    url: str = DEFAULT_URL,
    field: str | None = "data",
    parse: Parse = json.loads,
    group: str | None = None,
    claim_after: float = 60.0,
    most_deliveries: int = 10,
) -> Spout:
    """The entries of a Redis Stream, from its start the first time.

    Args:
        field: A tuple is what `parse` makes of this field's bytes; with None, a dict of the fields as text.
        group: The consumer group. By default it is named for the topology and the spout.
        claim_after: The seconds after which another consumer's unacked entries are taken over.
        most_deliveries: An entry that has been read this often, and never acked, is a dead letter.
    """
    if not isinstance(field, str | None):
        raise ArgumentError(f"field= is a name or None, not {field!r}.")
    if not isinstance(claim_after, numbers.Real):
        raise ArgumentError(f"claim_after= is a number of seconds, not {claim_after!r}.")
    if not claim_after > 0:
        raise InputError(f"claim_after= must be more than 0 seconds, not {claim_after}.")
    deliveries = positive_integer(most_deliveries, "most_deliveries=", 10**9)
    return _Stream(
        checked_key(key), url, field, checked_function(parse, "parse"), group, claim_after, deliveries
    )


@dataclasses.dataclass(frozen=True)
class _Stream(Spout):
    key: str
    url: str = dataclasses.field(repr=False)
    field: str | None
    parse: Parse
    group: str | None
    claim_after: float
    most_deliveries: int

    forgets = True
    most_tasks = None

    def open(self, context: Context) -> Reader:
        return _StreamReader(self, context)


class _StreamReader(Reader):
    def __init__(self, spout: _Stream, context: Context) -> None:
        self._spout, self._consumer = spout, context.name
        self._group = spout.key, spout.group or f"{context.topology}:{context.component}"
        self._lane = f"{context.component}:{spout.key}"
        self._link = Link(spout.url)
        self._link.expect(spout.key, "stream")
        self._in_flight: set[bytes] = set()
        self._acked: list[bytes] = []
        self._floor = 0
        self._entry_bytes = CHUNK_BYTES
        self._has_group = False
        self._own_from: bytes | None = b"-"  # while its own pending entries are being looked through
        self._others_from, self._others_at = b"-", 0.0

    def read(self, most: int, timeout: float) -> Chunk | None:
        most = min(most, _MOST_ENTRIES, CHUNK_BYTES // self._entry_bytes or 1)
        try:
            self._join()
            self._send_acks()
            if self._own_from is not None:
                return self._own_pending(most)
            if time.monotonic() >= self._others_at:
                return self._others_pending(most)
            key, group = self._group
            reply = self._link.call(
                "XREADGROUP", "GROUP", group, self._consumer, "COUNT", most, "STREAMS", key, ">"
            )
        except Unreachable:
            self._has_group, self._own_from = (
                False,
                b"-",
            )  # entries may have been delivered, and the reply lost
            return None
        if reply:
            return self._chunk(reply[0][1], [])
        time.sleep(min(timeout, POLL_SECONDS))
        return None

    def ack(self, chunks: Sequence[Chunk]) -> None:
        self._acked += [id for chunk in chunks for id in chunk.handle]
        self._try(self._send_acks)

    def floors(self) -> Mapping[str, int]:
        self._try(self._read_floor)
        return {self._lane: self._floor}

    def close(self, completed: bool) -> None:
        self._try(self._send_acks)
        self._link.close()

    def _try(self, step: Any) -> None:
        try:
            self._join()
            step()
        except Unreachable:
            self._has_group, self._own_from = False, b"-"

    def _join(self) -> None:
        if not self._has_group:
            try:
                self._link.call("XGROUP", "CREATE", *self._group, 0, "MKSTREAM")
            except ServerError as error:
                if "BUSYGROUP" not in str(error):
                    raise
            self._has_group = True

    def _send_acks(self) -> None:
        if self._acked:
            self._link.call("XACK", *self._group, *self._acked)
            self._in_flight.difference_update(self._acked)
            self._acked.clear()

    def _read_floor(self) -> None:
        """Of the whole group, as other tasks hold entries too."""
        id, is_done = self._link.call("EVAL", _FLOOR, 1, *self._group)
        self._floor = max(self._floor, _offset(id) + is_done)

    def _own_pending(self, most: int) -> Chunk | None:
        pending = self._link.call("XPENDING", *self._group, self._own_from, "+", most, self._consumer)
        chunk = self._claim(pending, 0)
        self._own_from = b"(" + pending[-1][0] if pending else None
        return chunk

    def _others_pending(self, most: int) -> Chunk | None:
        """XPENDING, unlike XAUTOCLAIM, leaves alone what is in flight here, and counts deliveries."""
        idle = round(min(self._spout.claim_after * 1000, 1 << _MILLISECOND_BITS))
        pending = self._link.call("XPENDING", *self._group, "IDLE", idle, self._others_from, "+", most)
        chunk = self._claim(pending, idle)
        self._others_from = b"(" + pending[-1][0] if pending else b"-"
        self._others_at = 0.0 if pending else time.monotonic() + min(self._spout.claim_after / 2, 5.0)
        return chunk

    def _claim(self, pending: list[Any], idle: int) -> Chunk | None:
        deliveries = {id: count for id, _, _, count in pending if id not in self._in_flight}
        if not deliveries:
            return None
        claimed = self._link.call("XCLAIM", *self._group, self._consumer, idle, *deliveries)
        entries = {entry[0]: entry[1] for entry in claimed if entry and entry[1] is not None}
        # The rest have been trimmed, unless another consumer has just claimed them.
        missing = [id for id in deliveries if id not in entries]
        found = self._link.pipeline([("XRANGE", self._group[0], id, id) for id in missing]) if missing else []
        trimmed = LookupError("the entry was trimmed from the stream before it was acked")
        rejects = [(id, None, trimmed) for id, entry in zip(missing, found, strict=True) if not entry]
        for id in [id for id in entries if deliveries[id] >= self._spout.most_deliveries]:
            cause = RuntimeError(f"the entry has been read {deliveries[id]} times, and never acked")
            rejects.append((id, entries.pop(id), cause))  # type: ignore[arg-type]
        return self._chunk(list(entries.items()), rejects) if entries or rejects else None

    def _chunk(self, entries: Sequence[Any], rejects: Sequence[tuple[bytes, Any, Exception]]) -> Chunk:
        ids, items = [id for id, _ in entries], [_as_dict(flat) for _, flat in entries]
        if entries:
            self._entry_bytes = sum(map(len, entries[0][1])) + 1
        handle = [*ids, *(id for id, _, _ in rejects)]
        self._in_flight.update(handle)
        chunk = parsed_chunk(
            items, self._parse, self._lane, np.array(list(map(_offset, ids)), np.int64), handle
        )
        others = [(flat and _as_dict(flat), _offset(id), error) for id, flat, error in rejects]
        return chunk._replace(rejects=sorted([*chunk.rejects, *others], key=lambda reject: reject[1]))

    def _parse(self, fields: dict[str, bytes]) -> Any:
        if (field := self._spout.field) is None:
            return {name: value.decode() for name, value in fields.items()}
        if field not in fields:
            raise KeyError(f"the entry has no field {field!r}. Pass field= to choose one, or None for all")
        return self._spout.parse(fields[field])


def _as_dict(flat: list[bytes]) -> dict[str, bytes]:
    return {name.decode(errors="replace"): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


def _offset(id: bytes) -> int:
    milliseconds, sequence = map(int, id.split(b"-"))
    if milliseconds >> _MILLISECOND_BITS or sequence >> _SEQUENCE_BITS:
        raise InputError(f"the entry id {id.decode()} is too large: let Redis choose ids, with XADD's *.")
    return milliseconds << _SEQUENCE_BITS | sequence
