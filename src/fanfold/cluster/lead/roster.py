"""What rank 0 knows of the others' health."""

from __future__ import annotations

import contextlib
import math
import os
import time
from typing import TYPE_CHECKING

from fanfold.errors import InputError

if TYPE_CHECKING:
    from fanfold.cluster.rank.post import Post

_PATIENCE_SECONDS = 2.0
_LEAST_PATIENCE = 0.05


def patience() -> float:
    """How long a rank at work may be silent. It speaks ten times as often."""
    setting = os.environ.get("FANFOLD_PATIENCE") or str(_PATIENCE_SECONDS)
    with contextlib.suppress(ValueError):
        if _LEAST_PATIENCE <= float(setting) < math.inf:
            return float(setting)
    raise InputError(f"FANFOLD_PATIENCE must be a number of seconds from {_LEAST_PATIENCE}, not {setting!r}.")


class Roster:
    """Its clock stops while rank 0 is not listening, as when the whole job is suspended."""

    def __init__(self, post: Post, size: int) -> None:
        self._post = post
        self._heard = [0.0] * size
        self._looked = time.perf_counter()
        self.now = 0.0
        self.patience = _PATIENCE_SECONDS
        self.silent: set[int] = set()

    def begin_round(self) -> None:
        """Between rounds, ranks have nothing to say."""
        self._post.heard.update(rank for rank in range(len(self._heard)) if rank not in self.silent)

    def update(self) -> None:
        now = time.perf_counter()
        self.now += min(now - self._looked, self.patience / 4)
        self._looked = now
        for rank in self._post.heard:
            self._heard[rank] = self.now
        self.silent -= self._post.heard
        self._post.heard.clear()

    def look_for_silence(self) -> None:
        self.silent.update(rank for rank in range(1, len(self._heard)) if self.silence(rank) > self.patience)
        self.silent -= self._post.dead

    def silence(self, rank: int) -> float:
        return self.now - self._heard[rank]

    def is_dead(self, rank: int) -> bool:
        return rank in self._post.dead

    def is_well(self, rank: int) -> bool:
        return rank not in self._post.dead and rank not in self.silent

    @property
    def all_well(self) -> bool:
        return not self._post.dead and not self.silent
