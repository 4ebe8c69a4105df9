"""A connection to Redis that comes back after an outage."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any

from fanfold.errors import ArgumentError, InputError, ServerError
from fanfold.extras import missing

DEFAULT_URL = "redis://localhost:6379"
POLL_SECONDS = 0.005
_RETRY_SECONDS = 0.1
_CONNECT_SECONDS, _ANSWER_SECONDS = 3.0, 30.0
_RAW = {"protocol": 2, "decode_responses": False}  # whatever the URL asks for


class Unreachable(Exception):
    """The commands may or may not have run."""


def checked_key(key: Any) -> str:
    if not isinstance(key, str) or not key:
        raise ArgumentError(f"a Redis key is a name, not {key!r}.")
    return key


class Link:
    """Replies are raw RESP2, whose shapes do not change with redis-py's version or settings."""

    def __init__(self, url: str) -> None:
        try:
            import redis
        except ImportError:
            raise missing("stream", "Redis needs redis-py") from None
        self._redis = redis
        timeouts = {"socket_connect_timeout": _CONNECT_SECONDS, "socket_timeout": _ANSWER_SECONDS}
        try:
            options = timeouts | redis.connection.parse_url(url) | _RAW
            pool = redis.ConnectionPool(**options)
            self._connection: Any = pool.make_connection()
        except TypeError as error:
            raise InputError(f"url= has an option that redis-py does not take: {error}.") from None
        except (ValueError, AttributeError):
            raise InputError(f"url= must look like {DEFAULT_URL}/0, rediss://host or unix:///path.") from None
        settings = pool.connection_kwargs
        self._place = settings.get("path") or f"{settings.get('host')}:{settings.get('port', 6379)}"
        self._is_down = self._has_answered = False
        deadline = time.monotonic() + _ANSWER_SECONDS
        while True:
            try:
                self.call("PING")
                break
            except Unreachable as error:
                if not isinstance(error.__cause__, redis.BusyLoadingError) or time.monotonic() > deadline:
                    raise ServerError(f"cannot use Redis at {self._place}: {error.__cause__}") from None

    def call(self, *command: Any) -> Any:
        return self.pipeline([command])[0]

    def pipeline(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        redis, connection = self._redis, self._connection
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            replies = [connection.read_response() for _ in commands]
        except (
            redis.ConnectionError,
            redis.TimeoutError,
            redis.ReadOnlyError,
            redis.OutOfMemoryError,
        ) as error:
            connection.disconnect()
            if self._has_answered and not self._is_down:
                print(f"fanfold: waiting for Redis at {self._place}: {error}", file=sys.stderr)
            self._is_down = True
            time.sleep(_RETRY_SECONDS)
            raise Unreachable from error
        except redis.RedisError as error:
            connection.disconnect()
            raise ServerError(f"Redis at {self._place} refused {commands[0][0]}: {error}") from None
        self._is_down, self._has_answered = False, True
        return replies

    def expect(self, key: str, kind: str) -> None:
        """Raise if the key holds something else."""
        try:
            found = self.call("TYPE", key).decode()
        except Unreachable:
            return
        if found not in (kind, "none"):
            raise ServerError(f"the key {key!r} in Redis at {self._place} holds a {found}, not a {kind}.")

    def close(self) -> None:
        self._connection.disconnect()
