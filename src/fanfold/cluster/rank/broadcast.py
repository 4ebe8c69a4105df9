"""A round's large params, passed down a binomial tree ahead of the round.

MPI's own broadcast would not survive a rank's death. Here each rank says that it has its copy, and rank 0
sends the round whole to any that has not.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from fanfold.cluster.messages import Cargo, Received, Round

if TYPE_CHECKING:
    from fanfold.cluster.rank.post import Post

_LEAST_BYTES = 1 << 18  # less is sent sooner than a rank can pass it on
_LEAST_RANKS = 4  # among fewer, rank 0 sends to each in any case


def is_worth_a_tree(round: Round, ranks: int) -> bool:
    parcels = [round.scene, *((round.brief.setup, *round.brief.residents.values()) if round.brief else ())]
    return ranks >= _LEAST_RANKS and sum(each.size for each in parcels if each) >= _LEAST_BYTES


class Broadcast:
    """One rank's part."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._arrived: dict[int, Round] = {}
        self._begun = -1
        self._receivers: dict[int, set[int]] = {}

    def send(
        self, round: Round, ranks: Sequence[int], wait_until: Callable[[Callable[[], bool]], None]
    ) -> set[int]:
        """On rank 0. Gives the ranks that have it, once all do or it has stopped moving."""
        post, receivers = self._post, set[int]()
        self._receivers = {round.number: receivers}
        began = moved = time.perf_counter()
        count, hop = 0, 0.0

        def has_ended() -> bool:
            nonlocal moved, count, hop
            now = time.perf_counter()
            if post.has_moved or len(receivers) > count:
                hop = hop if count else now - began
                moved, count = now, len(receivers)
            is_stuck = not post.dead.isdisjoint(ranks) or now - moved > round.patience + 2 * hop
            return count == len(ranks) or is_stuck

        self._pass_on(round, list(ranks))
        wait_until(has_ended)
        return receivers

    def _pass_on(self, round: Round, ranks: list[int]) -> None:
        while ranks:
            ranks, (child, *below) = ranks[: len(ranks) // 2], ranks[len(ranks) // 2 :]
            self._post.send([child], Cargo(round, below))

    def hear(self, sender: int, message: Cargo | Received) -> None:
        if isinstance(message, Received):
            self._receivers.get(message.round, set()).add(sender)
        elif (number := message.whole.number) > self._begun:
            self._arrived[number] = message.whole
            self._post.send([0], Received(number))
            self._pass_on(*message)

    def begin(self, number: int) -> Round | None:
        """The round, if it has come ahead."""
        self._begun = number
        return self._arrived.pop(number, None)
