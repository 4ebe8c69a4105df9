"""Redis lists as a spout.

One script moves items from the queues to a list of the task's own, and numbers them. They stay there until
they are acked, so a crash loses nothing, paired queues stay in step, and a replay has the same offsets.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.errors import ArgumentError, CheckpointError, InputError
from fanfold.stream.encoding import Parse, checked_function, parsed_chunk
from fanfold.stream.protocol import CHUNK_BYTES, Chunk, Context, Reader, Spout
from fanfold.stream.redis.link import DEFAULT_URL, POLL_SECONDS, Link, Unreachable, checked_key

VERSION = 1
_MOST_ITEMS = 4096

# KEYS: the task's ledger, then the queues. ARGV: the most to take, the least next offset, the lane, VERSION.
# The ledger is a hash of "next", "lane", "version", and each chunk's first offset with its length.
# A chunk has a list for each queue, each named with one more "+". SORT only copies here: it spares the items
# a slow trip through Lua.
_TAKE = """
local count = tonumber(ARGV[1])
for i = 2, #KEYS do count = math.min(count, redis.call('LLEN', KEYS[i])) end
if count == 0 then return false end
local first = math.max(tonumber(redis.call('HGET', KEYS[1], 'next') or 0), tonumber(ARGV[2]))
local name = string.format('%d', first)
redis.call('HSET', KEYS[1], 'next', string.format('%d', first + count), 'lane', ARGV[3], 'version', ARGV[4],
           name, count)
for i = 2, #KEYS do
    local list = KEYS[1] .. ':' .. name .. string.rep('+', i - 2)
    redis.call('SORT', KEYS[i], 'BY', 'nosort', 'LIMIT', 0, count, 'STORE', list)
    redis.call('LTRIM', KEYS[i], count, -1)
end
return {first, count}
"""
_ACK = """
for _, name in ipairs(ARGV) do
    redis.call('HDEL', KEYS[1], name)
    local list = KEYS[1] .. ':' .. name
    while redis.call('DEL', list) == 1 do list = list .. '+' end
end
"""


def from_redis_list(*keys: str, url: str = DEFAULT_URL, parse: Parse = json.loads) -> Spout:
    """The items that producers RPUSH to a list, as Logstash does. Several lists are read side by side, and
    a tuple then has one item of each. `parse` is given each item's bytes.
    """
    if not keys:
        raise ArgumentError("stream.from_redis_list needs the key of a list.")
    if len(set(map(checked_key, keys))) < len(keys):
        raise InputError("stream.from_redis_list is given the same key twice.")
    return _Lists(keys, url, checked_function(parse, "parse"))


@dataclass(frozen=True)
class _Lists(Spout):
    keys: tuple[str, ...]
    url: str = field(repr=False)
    parse: Parse

    forgets = True
    most_tasks = None

    def open(self, context: Context) -> Reader:
        return _ListReader(self, context)


@dataclass
class _Ledger:
    key: str
    lane: str
    next: int = 0
    unacked: dict[int, int] = field(default_factory=dict)  # each chunk's first offset and length
    unread: list[int] = field(default_factory=list)  # those of them that are not in flight
    acked: list[int] = field(default_factory=list)  # those of them that Redis has yet to be told of


class _ListReader(Reader):
    def __init__(self, spout: _Lists, context: Context) -> None:
        self._spout, self._context = spout, context
        self._link = Link(spout.url)
        for key in spout.keys:
            self._link.expect(key, "list")
        self._prefix = f"fanfold:{context.topology}:{context.component}"
        self._ledgers: dict[int, _Ledger] = {}
        self._is_known = False  # what the ledgers in Redis hold
        self._item_bytes = CHUNK_BYTES

    def read(self, most: int, timeout: float) -> Chunk | None:
        try:
            if not self._is_known:
                self._recover()
            self._send_acks()
            for ledger in self._ledgers.values():
                if ledger.unread:
                    return self._next_unread(ledger)
            ledger = self._ledgers[self._context.task]
            most = min(most, _MOST_ITEMS, CHUNK_BYTES // self._item_bytes or 1)
            keys = ledger.key, *self._spout.keys
            taken = self._link.call("EVAL", _TAKE, len(keys), *keys, most, ledger.next, ledger.lane, VERSION)
            if taken:
                first, ledger.unacked[first] = taken
                ledger.next = sum(taken)
                ledger.unread.append(first)
                return self._next_unread(ledger)
        except Unreachable:
            self._is_known = False  # items may have been taken, and the reply lost
            return None
        time.sleep(min(timeout, POLL_SECONDS))
        return None

    def ack(self, chunks: Sequence[Chunk]) -> None:
        for ledger, first in [chunk.handle for chunk in chunks]:
            ledger.acked.append(first)
        with contextlib.suppress(Unreachable):
            self._send_acks()

    def floors(self) -> Mapping[str, int]:
        return {each.lane: min(each.unacked, default=each.next) for each in self._ledgers.values()}

    def close(self, completed: bool) -> None:
        with contextlib.suppress(Unreachable):
            self._send_acks()
        self._link.close()

    def _send_acks(self) -> None:
        for ledger in self._ledgers.values():
            if ledger.acked:
                self._link.call("EVAL", _ACK, 1, ledger.key, *ledger.acked)
                while ledger.acked:
                    del ledger.unacked[ledger.acked.pop()]

    def _recover(self) -> None:
        """Find what is unacked: this task's, and its share of that of tasks that an earlier run had."""
        context, link = self._context, self._link
        link.call("SADD", f"{self._prefix}:tasks", context.task)
        for task in sorted(map(int, link.call("SMEMBERS", f"{self._prefix}:tasks"))):
            if task % context.tasks != context.task:
                continue
            flat = link.call("HGETALL", key := f"{self._prefix}:{task}")
            stored = {
                name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)
            }
            if int(stored.get("version", VERSION)) > VERSION:
                raise CheckpointError(f"the Redis key {key} is from a later fanfold. Upgrade fanfold.")
            chunks = {int(name): int(count) for name, count in stored.items() if name.isdigit()}
            if chunks or task == context.task:
                # If Redis has been emptied, numbering starts again in a lane that no window has seen.
                lane = stored.get("lane", f"{context.component}:{task}/{secrets.token_hex(4)}")
                ledger = self._ledgers.setdefault(task, _Ledger(key, lane))
                ledger.next = max(ledger.next, int(stored.get("next", 0)))
                ledger.unread += sorted(chunks.keys() - ledger.unacked.keys())
                ledger.unacked |= chunks
        self._is_known = True

    def _next_unread(self, ledger: _Ledger) -> Chunk:
        """One list more than there should be is asked for, to show if an earlier run had more queues."""
        key, queues = f"{ledger.key}:{ledger.unread[0]}", range(len(self._spout.keys) + 1)
        lists = self._link.pipeline([("LRANGE", key + "+" * queue, 0, -1) for queue in queues])
        return self._chunk(ledger, ledger.unread.pop(0), [item for items in lists for item in items])

    def _chunk(self, ledger: _Ledger, first: int, items: list[Any]) -> Chunk:
        width, parse = len(self._spout.keys), self._spout.parse
        count = ledger.unacked[first] if items else 0
        if len(items) != count * width:
            raise CheckpointError(f"{ledger.key} holds tuples of {len(items) // count} lists, not {width}.")
        self._item_bytes = sum(map(len, items)) // max(count, 1) + 1
        offsets, handle = range(first, first + count), (ledger, first)
        if width == 1:
            return parsed_chunk(items, parse, ledger.lane, offsets, handle)
        rows = [tuple(items[place::count]) for place in range(count)]
        return parsed_chunk(rows, lambda row: tuple(map(parse, row)), ledger.lane, offsets, handle)
