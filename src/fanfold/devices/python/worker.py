"""A worker process. It answers each request with one reply, and keeps a tally until that is asked for."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from fanfold.children import flush_output, tie_to
from fanfold.compiler.ir import Location
from fanfold.devices.protocol import Accumulator, RecordFailed, Span
from fanfold.devices.python.briefing import Briefing, adopt
from fanfold.devices.python.exceptions import packed_exception
from fanfold.devices.python.plain import PythonProgram, Tallied
from fanfold.devices.python.shipping import Shared
from fanfold.errors import ArgumentError
from fanfold.inputs.source import SideBySide, Source


class Feed(NamedTuple):
    """A request to run a span. A Briefing is another, and None asks the worker to forget its job."""

    start: int
    stop: int
    parts: tuple[bytes | None, ...]  # the sources side by side; None for the same as in the last request
    announces: bool = False  # each position is sent before its record runs, in case that is fatal
    drains: bool = False


class Done(NamedTuple):
    tally: bytes | None = None


class Failed(NamedTuple):
    exception: bytes
    position: int | None = None
    location: Location | None = None


def serve(connection: Connection, parent: int) -> None:
    tie_to(parent)
    # Ctrl-C at a terminal reaches every process, and is for the parent to act on. A handler, unlike
    # SIG_IGN, is not inherited by what a mapper starts.
    signal.signal(signal.SIGINT, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    session = _Session(connection.send)
    with contextlib.suppress(EOFError, OSError):
        connection.send(Done())
        while True:
            request = connection.recv()
            if not isinstance(request, Feed):
                session = _Session(connection.send)
            if request is not None:
                connection.send(session.answer(request))
            del request
    os._exit(0)  # whatever threads a mapper has left


class _Session:
    """One job."""

    def __init__(self, announce: Callable[[int], None]) -> None:
        self._announce = announce
        self._shared = Shared()
        self._program: PythonProgram | None = None
        self._parts: dict[int, Source] = {}
        self._accumulator: Accumulator[Tallied] | None = None
        self._reached = 0
        self._total: Tallied | None = None

    def answer(self, request: Briefing | Feed) -> Done | Failed:
        try:
            if isinstance(request, Briefing):
                self._program = adopt(request, self._shared)
                return Done()
            if request.start < request.stop:
                self._feed(request)
            return Done(self._drained() if request.drains else None)
        except RecordFailed as failed:
            return Failed(packed_exception(failed.exception, self._shared), failed.position, failed.location)
        except BaseException as error:
            return Failed(packed_exception(error, self._shared))
        finally:
            flush_output()

    def _feed(self, request: Feed) -> None:
        assert self._program is not None
        for number, part in enumerate(request.parts):
            if part is not None:
                try:
                    self._parts[number] = self._shared.loads(part)
                except Exception as error:
                    raise RecordFailed(request.start, error, None) from None
        source = self._parts[0] if len(self._parts) == 1 else SideBySide(tuple(self._parts.values()), None)
        if request.announces:
            source = _Announced(source, self._announce)
        # Starting a tally afresh costs much for each key, so one goes on for as long as positions rise.
        if request.start < self._reached:
            self._set_aside()
        self._accumulator = self._accumulator or self._program.open(ctypes.c_int32())
        self._reached = request.stop
        self._accumulator.feed(Span(request.start, request.stop, source))

    def _set_aside(self) -> None:
        if self._accumulator is not None:
            tallied, self._accumulator = self._accumulator.drain(), None
            self._total = tallied if self._total is None else self._total.absorb(tallied)

    def _drained(self) -> bytes | None:
        self._set_aside()
        total, self._total = self._total, None
        try:
            return None if total is None else self._shared.dumps_reply(total)
        except Exception as error:
            raise ArgumentError(
                f"a key or value that the mapper emitted cannot be sent to another process: {error}. "
                'Emit plain data, or run in one process with on="python".'
            ) from None


@dataclass(frozen=True, eq=False)
class _Announced:
    source: Source
    announce: Callable[[int], None]
    length = None
    types = ()

    def record(self, position: int) -> tuple[Any, ...]:
        self.announce(position)
        return self.source.record(position)
