"""Sinks that add to a Redis list or stream."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any

from fanfold.stream.encoding import Parse, as_bytes, checked_function, to_json
from fanfold.stream.protocol import Bolt, Collector, Context, Processor
from fanfold.stream.redis.link import DEFAULT_URL, Link, Unreachable, checked_key
from fanfold.stream.sinks.writing import Writer


def to_redis_list(key: str, *, url: str = DEFAULT_URL, format: Parse = to_json) -> Bolt:
    """RPUSHes each tuple: as JSON, or as the bytes or text that `format` makes of it."""
    return _RedisSink(checked_key(key), url, checked_function(format, "format"), None)


def to_redis_stream(
    key: str, *, url: str = DEFAULT_URL, field: str = "data", format: Parse = to_json
) -> Bolt:
    """XADDs an entry for each tuple, with one field that holds it as `to_redis_list` would."""
    return _RedisSink(checked_key(key), url, checked_function(format, "format"), checked_key(field))


@dataclass(frozen=True)
class _RedisSink(Bolt):
    key: str
    url: str = field(repr=False)
    format: Parse
    entry_field: str | None  # None for a list

    def open(self, context: Context, collector: Collector) -> Processor:
        return _RedisWriter(self, collector)


class _RedisWriter(Writer):
    def __init__(self, sink: _RedisSink, collector: Collector) -> None:
        super().__init__(collector)
        self._sink, self._format = sink, as_bytes(sink.format)
        self._link = Link(sink.url)
        self._link.expect(sink.key, "list" if sink.entry_field is None else "stream")

    def format(self, value: Any) -> Any:
        return self._format(value)

    def write(self, items: list[bytes]) -> None:
        key, name = self._sink.key, self._sink.entry_field
        commands = (
            [("RPUSH", key, *items)] if name is None else [("XADD", key, "*", name, item) for item in items]
        )
        while True:
            with contextlib.suppress(Unreachable):
                self._link.pipeline(commands)
                return

    def close(self, completed: bool) -> None:
        self._link.close()
