"""A line on standard error for each step of a build. On a terminal, it shows how far the tool has got."""

from __future__ import annotations

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tqdm import tqdm

Step: TypeAlias = Callable[[str], contextlib.AbstractContextManager[Callable[[str], None]]]

_MILESTONES = (
    (r"Preparing to run", "compiling the tool, for its first use"),
    (r"Executing (\w+) pass", r"\1"),
    (r"Info: Packing", "packing"),
    (r"[aA]t iteration #(\d+)", r"placing, iteration \1"),
    (r"Info: +\d+ \| +\d+ +\d+ \| +\d+ +\d+ \| +(\d+)\|", r"routing, \1 connections left"),
    (r"iter=\d+ wires=\d+ overused=(\d+)", r"routing, \1 wires in conflict"),
)


@contextlib.contextmanager
def shown(description: str) -> Iterator[Callable[[str], None]]:
    """A `Step`. It gives a function that takes the end of the tool's log."""
    began = time.monotonic()
    with tqdm(desc=description, bar_format="{desc} [{elapsed}{postfix}]", disable=None, leave=False) as line:
        if line.disable:
            print(f"{description} ...", file=sys.stderr, flush=True)
        yield lambda log: line.set_postfix_str(_milestone(log))
    print(f"{description}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)


def _milestone(log: str) -> str:
    for line in reversed(log.splitlines()):
        for pattern, meaning in _MILESTONES:
            if found := re.search(pattern, line):
                return found.expand(meaning)
    return ""
