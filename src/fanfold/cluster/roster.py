"""What rank 0 knows of the others' health."""

from __future__ import annotations

import time

from fanfold.cluster.post import Post

SILENT_SECONDS = 2.0  # a rank at work speaks several times a second
_LONGEST_STEP = 0.25


class Roster:
    """Its clock stops while rank 0 is not listening, as when the whole job is suspended."""

    def __init__(self, post: Post, size: int) -> None:
        self._post = post
        self._heard = [0.0] * size
        self._looked = time.perf_counter()
        self.now = 0.0
        self.silent: set[int] = set()

    def begin_round(self) -> None:
        """Between rounds, ranks have nothing to say."""
        self._post.heard.update(rank for rank in range(len(self._heard)) if rank not in self.silent)

    def update(self) -> None:
        now = time.perf_counter()
        self.now += min(now - self._looked, _LONGEST_STEP)
        self._looked = now
        for rank in self._post.heard:
            self._heard[rank] = self.now
        self.silent -= self._post.heard
        self._post.heard.clear()

    def look_for_silence(self) -> None:
        self.silent.update(rank for rank in range(1, len(self._heard)) if self.silence(rank) > SILENT_SECONDS)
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
