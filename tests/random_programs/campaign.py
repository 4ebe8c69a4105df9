"""Tries mapper after mapper in another process, goes on after a crash or a hang, and counts by device."""

import multiprocessing
import signal
import time
from collections import Counter, defaultdict

from random_programs.worker import serve

QUICK, SLOW = ("cpu", "threads"), ("opencl", "cuda", "fpga", "mpi")
_PATIENCE = 600  # seconds of silence that make a hang
_SLOW_SHARE = 0.1  # of the time, for each slow device
_SEEDS_A_PROCESS = 50  # then the guard pages change sides


class Campaign:
    def __init__(self, kinds, shrinks):
        self._kinds, self._shrinks = kinds, shrinks
        self._process = self._connection = None
        self._spent = Counter()
        self.counts = defaultdict(Counter)
        self.seconds = 0.0  # leaves out time for which this process was suspended
        self.tried = self.failures = 0

    def attempt(self, seed, takes_turns):
        """Gives what went wrong, if anything. Slow devices that take turns each get a share of the time."""
        if self.tried % _SEEDS_A_PROCESS == 0:
            self.close()
        if self._process is None:
            self._start(("end", "start")[seed // _SEEDS_A_PROCESS % 2])
        share = self.seconds * _SLOW_SHARE
        kinds = [
            kind for kind in self._kinds if not takes_turns or self._spent[kind] <= share or kind in QUICK
        ]
        self._connection.send((seed, kinds))
        failure = self._follow(seed)
        self.tried += 1
        self.failures += failure is not None
        return failure

    def _follow(self, seed):
        place, outcomes, patience = "Python", set(), _PATIENCE
        try:
            while self._wait(patience):
                match self._connection.recv():
                    case "begin", name:
                        place = name
                    case ("shrinking",):
                        patience *= 10
                    case "end", failure:
                        return failure
                    case outcome, name, seconds:
                        self._spent[name] += min(seconds, self.seconds)
                        outcomes.add((name, outcome))
            ending = "a hang"
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        finally:
            for name, outcome in sorted(outcomes):
                self.counts[name][outcome] += 1
        self._process.kill()
        self._process = None
        self.counts[place]["crashed"] += 1
        return f"seed {seed}: {place}: {ending}"

    def _wait(self, patience):
        for _ in range(patience):
            start = time.monotonic()
            is_ready = self._connection.poll(1)
            self.seconds += min(time.monotonic() - start, 2)
            if is_ready:
                return True
        return False

    def _start(self, side):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, side, self._shrinks))
        self._process.start()
        theirs.close()

    def close(self):
        if self._process is not None:
            self._connection.send(None)
            self._process.join()
            self._process = None

    def summary(self):
        lines = [f"{'device':12} {'ran':>7} {'refused':>7} {'crashed':>7}"]
        for name, counts in self.counts.items():
            lines.append(f"{name:12} {counts['ran']:7} {counts['refused']:7} {counts['crashed']:7}")
        return "\n".join([*lines, f"{self.failures} of {self.tried} mappers differ, in {self.seconds:.0f} s"])
