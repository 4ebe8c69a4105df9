"""How a launch tells the host, and its own threads, that it cannot simply run to its end.

The status is a row of u64 words that start as NEVER and are only lowered. Positions in it count from the
launch's start. A thread that fails also leaves a report, in a row of its own.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fanfold.compiler import ir
from fanfold.compiler.failures import SHOWN_BYTES, exception_for
from fanfold.compiler.types import Number, TextLayout

NEVER = (1 << 64) - 1
WORKER_BITS = 32
_TEXT_WORDS = -(-SHOWN_BYTES // 8)


class Word(enum.IntEnum):
    HORIZON = 0  # no record from here on need run
    FAILED = 1  # the lowest failing position, above the WORKER_BITS of the thread that reported it
    STALLED = 2  # the lowest that was given up for looping too long
    CRAMPED = 3  # the lowest that needed more memory for new text
    NEEDED = 4  # the complement of the most that any needed
    OUT_OF_ROOM = 5
    CANCELLED = 6
    STOPS = 7  # from here, for each accumulator that stops: the lowest position to give it a row


WORDS = f"enum {{ {', '.join(word.name for word in Word)} }};"

GIVE_UP = """
// Notes why this record cannot finish. The host looks at no later one.
DEVICE void give_up(GLOBAL u64 *status, i32 reason, u64 record) {
    global_min_u64(status + reason, record);
    global_min_u64(status + HORIZON, record + 1);
}"""

OUTGROW = """
DEVICE void outgrow(GLOBAL u64 *status, u64 record, u64 index) {
    global_min_u64(status + NEEDED, ~(index + 1));
    give_up(status, CRAMPED, record);
}"""

NOTE_STOP = """
DEVICE void note_stop(GLOBAL u64 *lowest, u64 record) {
    if (record < peek(lowest)) global_min_u64(lowest, record);
}"""

BLAME = f"""
// Whether this is the lowest failure so far.
DEVICE bool blame(GLOBAL u64 *status, i64 record, u32 worker) {{
    const u64 lowest = record < 0 ? 0 : record, claim = lowest << {WORKER_BITS} | worker;
    global_min_u64(status + HORIZON, lowest + 1);
    return claim < global_min_u64(status + FAILED, claim);
}}"""

COPY_TEXT = f"""
DEVICE void copy_text(GLOBAL u64 *target, u64 address, i64 size) {{
    for (i32 i = 0; i < size && i < {SHOWN_BYTES}; i++)
        ((GLOBAL u8 *)target)[i] = ((GLOBAL const u8 *)address)[i];
}}"""


def is_needed(stops: int) -> str:
    latest = "".join(
        f"\n    stopped = stopped && peek(words + STOPS + {place}) < record;" for place in range(1, stops)
    )
    stopped = f"\n    bool stopped = peek(words + STOPS) < record;{latest}" if stops else ""
    return f"""
DEVICE bool is_needed(GLOBAL u64 *words, u64 record) {{{stopped}
    return record < peek(words + HORIZON){" && !stopped" * bool(stops)};
}}"""


KEEP_GOING = """
DEVICE bool keep_going(GLOBAL u64 *status, volatile GLOBAL const i32 *cancel, i64 record) {
    if (!is_needed(status, record < 0 ? 0 : record)) return false;
    if (!*cancel) return true;
    global_min_u64(status + CANCELLED, 0);
    global_min_u64(status + HORIZON, 0);
    return false;
}"""


@dataclass(frozen=True)
class Reports:
    """A report is the check's number, its operands with those of texts first, and then the texts' bytes."""

    checks: tuple[ir.Check, ...]
    texts: int
    operands: int

    @classmethod
    def of(cls, checks: Sequence[ir.Check]) -> Reports:
        texts = max((sum(_are_text(check)) for check in checks), default=0)
        numbers = max((_are_text(check).count(False) for check in checks), default=0)
        return cls(tuple(checks), texts // 2, texts + numbers)

    @property
    def words(self) -> int:
        return self.text_word(self.texts)

    def text_word(self, text: int) -> int:
        return 1 + self.operands + text * _TEXT_WORDS

    def places(self, check: ir.Check) -> list[int]:
        """Of each operand, among the report's."""
        texts, numbers = iter(range(self.operands)), iter(range(2 * self.texts, self.operands))
        return [next(texts if is_text else numbers) for is_text in _are_text(check)]

    def read(self, report: NDArray[np.uint64]) -> tuple[BaseException, ir.Location | None]:
        check = self.checks[report[0]]
        numbers: list[Number] = []
        for operand, place in zip(check.operands, self.places(check), strict=True):
            if place < 2 * self.texts and place % 2 == 0:
                numbers.append(self.text_word(place // 2))  # stands for the address
            else:
                numbers.append(report[1 + place :].view(operand.type.dtype)[0].item())
        exception = exception_for(check.failure, numbers, lambda word, size: report[word:].tobytes()[:size])
        return exception, check.location


def _are_text(check: ir.Check) -> list[bool]:
    """For each operand."""
    fields = [
        isinstance(part.layout, TextLayout) for part in check.failure.message if isinstance(part, ir.Field)
    ]
    flags = [is_text for is_text in fields for _ in range(1 + is_text)]
    return flags + [False] * (len(check.operands) - len(flags))
