"""What fanfold's child processes have in common: Python workers, ranks, and tasks on Storm."""

from __future__ import annotations

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1
_ORPHAN_SECONDS = 0.2


def tie_to(parent: int) -> None:
    """End with the parent, however that ends."""

    def watch() -> None:
        if sys.platform == "win32" and (process := multiprocessing.parent_process()) is not None:
            process.join()
        while sys.platform != "win32" and os.getppid() == parent:
            time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    if not tie_in_kernel() or os.getppid() != parent:
        threading.Thread(target=watch, daemon=True).start()


def tie_in_kernel() -> bool:
    """Have the kernel kill this process with its parent, even while the GIL is held. False if it cannot."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)) == 0)


def flush_output() -> None:
    """What the user's code has printed would be lost when a signal ends the process."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
