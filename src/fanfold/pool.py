"""The threads that jobs run on. They are started when first needed, and kept.

`concurrent.futures` does not fit: its pools have a fixed size, which deadlocks a job started inside
another, refuse work at interpreter exit, and hang in a forked child.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

TICK_SECONDS = 0.05  # a signal that lands on another thread does not wake the caller


class _Task:
    """Run by a pool thread, unless the caller withdraws it first.

    Ctrl-C can strike the caller between any two steps, so each of the caller's is safe to repeat.
    """

    def __init__(
        self, function: Callable[[], None], cancel: Callable[[], None], processors: set[int] | None
    ) -> None:
        self.processors = processors
        self.error: BaseException | None = None
        self._calls = [function, cancel]  # emptied when over, so that a thread keeps no job's arrays alive
        self._takers: list[str] = []
        self._done = False
        self._running = threading.Lock()
        self._running.acquire()

    def _take(self, taker: str) -> bool:
        self._takers.append(taker)
        return self._takers[0] == taker

    def run(self) -> None:
        if self._take("pool"):
            self._call(*self._calls)
            self._calls.clear()
            self._done = True
            self._running.release()

    def _call(self, function: Callable[[], None], cancel: Callable[[], None]) -> None:
        try:
            function()
        except BaseException as error:
            self.error = error
            cancel()

    def wait(self, tick: Callable[[], None]) -> None:
        while not self._done and not self._running.acquire(timeout=TICK_SECONDS):
            tick()

    def withdraw_or_wait(self, tick: Callable[[], None]) -> None:
        if self._take("caller"):
            self._calls.clear()
        else:
            self.wait(tick)


_Inbox = queue.SimpleQueue[_Task]
_idle: list[_Inbox] = []
_detached: dict[threading.Event, float] = {}  # for each, how long the interpreter's exit waits for it

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork
    os.register_at_fork(after_in_child=_detached.clear)


def share(
    functions: Sequence[Callable[[], None]],
    cancel: Callable[[], None],
    tick: Callable[[], None],
    *,
    caller_helps: bool = False,
) -> None:
    """Run functions that draw on the same work, each on its own thread, calling `tick` now and then.

    One that has not started when the first returns is not needed, and never starts. On any exception,
    Ctrl-C included, `cancel` is called and the threads are waited for before it propagates.
    If the `caller_helps`, it runs the first itself: that saves two wake-ups, but nothing ticks meanwhile.
    """
    processors = _processors()
    tasks = [_Task(function, cancel, processors) for function in functions[caller_helps:]]
    inboxes: list[_Inbox] = []
    try:
        for task in tasks:
            if (inbox := _reserve()) is None:
                break
            inboxes.append(inbox)
            inbox.put(task)
        if caller_helps or not inboxes:
            functions[0]()
        else:
            tasks[0].wait(tick)
        for task in tasks:
            task.withdraw_or_wait(tick)
    except BaseException:
        cancel()
        for task in tasks:
            task.withdraw_or_wait(cancel)
        _idle.extend(inboxes)
        raise
    _idle.extend(inboxes[::-1])
    for task in tasks:
        if task.error is not None:
            raise task.error


def each(
    function: Callable[[T], R],
    items: Sequence[T],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
    *,
    caller_helps: bool = False,
) -> list[R]:
    """As `map`, on up to so many threads that `share` the items. With one, on the caller's."""
    if (threads := min(threads, len(items))) < 2:
        return list(map(function, items))
    waiting, results = deque(enumerate(items)), {}

    def work() -> None:
        while True:
            try:
                place, item = waiting.popleft()
            except IndexError:
                return
            results[place] = function(item)

    def stop() -> None:
        waiting.clear()
        cancel()

    share([work] * threads, stop, lambda: None, caller_helps=caller_helps)
    return [results[place] for place in range(len(items))]


def detach(function: Callable[[], None], grace: float) -> None:
    """Run a function that raises nothing, and do not wait for it.

    Native code may crash if its library is torn down under it, so exit waits for `grace` seconds at most.
    """
    if (inbox := _reserve()) is None:
        return function()
    done = threading.Event()
    _detached[done] = grace

    def run() -> None:
        function()
        done.set()
        _detached.pop(done, None)
        _idle.append(inbox)

    inbox.put(_Task(run, done.set, _processors()))


@atexit.register
def _await_detached() -> None:
    began = time.monotonic()
    for done, grace in _detached.copy().items():
        done.wait(max(began + grace - time.monotonic(), 0))


def _reserve() -> _Inbox | None:
    """An idle thread's inbox. None if the system, or an exiting interpreter, will run no more threads."""
    if sys.is_finalizing():
        return None
    try:
        return _idle.pop()
    except IndexError:
        inbox = _Inbox()
    try:
        threading.Thread(target=_serve, args=(inbox,), name="fanfold", daemon=True).start()
    except RuntimeError:
        return None
    return inbox


def _processors() -> set[int] | None:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


def _serve(inbox: _Inbox) -> None:
    processors = _processors()
    while True:
        task = inbox.get()
        # Affinity belongs to a thread: follow the caller's, as a thread started just now would.
        if task.processors and task.processors != processors:
            processors = task.processors
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, processors)
        task.run()
        del task
