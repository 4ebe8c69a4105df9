"""The processes of ranks that fanfold starts."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from fanfold.cluster.caller import mpiexec
from fanfold.cluster.caller.mpiexec import Launcher, Layout

_END_SECONDS = 5.0
_LONGEST_FOLDER = 60  # a socket's path must be short
_KEPT_TEXT = 4000
_OBITUARY = r"\n?=+\n= +BAD TERMINATION"  # which MPICH prints even of ranks that it was asked to end


class Processes:
    """mpiexec under its guardian. What the ranks print is printed here."""

    def __init__(self, launcher: Launcher, layout: Layout) -> None:
        usual = tempfile.gettempdir()
        folder = tempfile.mkdtemp(prefix="fanfold-", dir=usual if len(usual) < _LONGEST_FOLDER else "/tmp")
        self.path = os.path.join(folder, "rank0")
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.path)
        self.listener.listen(1)
        self.listener.settimeout(0.05)
        command, environment = mpiexec.command(launcher, layout, self.path)
        self.guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("guardian.py")), folder, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the caller to act on
        )
        self._began = time.perf_counter()
        self._ranks: set[int] = set()
        self.is_heard = False  # what is said of starting and ending matters only if that goes wrong
        self.latest = ""
        self._relays = [
            threading.Thread(target=self._relay, args=(pipe, name), name="fanfold", daemon=True)
            for pipe, name in ((self.guardian.stdout, "stdout"), (self.guardian.stderr, "stderr"))
        ]
        for relay in self._relays:
            relay.start()

    @property
    def age(self) -> float:
        return time.perf_counter() - self._began

    def has_lost_any(self) -> bool:
        """Open MPI waits for ever for a rank that dies before it has joined the others."""
        family = [self.guardian.pid]
        for pid in family:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    family += map(int, (thread / "children").read_text().split())
        for pid in family:
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:3] == [b"-P", b"-m"]:
                    self._ranks.add(pid)
        return self.guardian.poll() is not None or any(
            not Path(f"/proc/{pid}").exists() for pid in self._ranks
        )

    def _relay(self, pipe: IO[bytes], name: str) -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        is_over = False
        with pipe:
            while data := pipe.read(1 << 16):
                text = decode(data).replace("\0", "")
                if name == "stderr":
                    self.latest = (self.latest + text)[-_KEPT_TEXT:]
                if not is_over and (self.is_heard or name == "stdout"):
                    if not self.is_heard and (obituary := re.search(_OBITUARY, text)):
                        text, is_over = text[: obituary.start()], True
                    with contextlib.suppress(AttributeError, OSError, ValueError):
                        print(text, end="", file=getattr(sys, name), flush=True)

    def release(self) -> None:
        self.is_heard = False
        self.listener.close()
        assert self.guardian.stdin is not None
        self.guardian.stdin.close()

    def wait(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.guardian.wait(_END_SECONDS)
        for relay in self._relays:
            relay.join(0.2)


def is_stopped(pid: int) -> bool:
    """By a signal, and not by a debugger."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    except OSError:
        return False
