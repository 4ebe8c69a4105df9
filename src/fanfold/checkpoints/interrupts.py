"""Ctrl-C held back for a moment, so that a job can reach a point at which it can be saved."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

_GRACE_SECONDS = 0.2


@contextlib.contextmanager
def holding_ctrl_c(hurry: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C calls `hurry` instead, and raises only if it comes again or the block does not end soon.

    A handler of the user's own is left in place.
    """
    is_main = threading.current_thread() is threading.main_thread()
    is_default = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_default or not hasattr(signal, "pthread_kill"):
        yield
        return
    timer = threading.Timer(_GRACE_SECONDS, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hurry()
        timer.start()

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer.cancel()
