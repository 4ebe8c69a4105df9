"""Numbers come in stages. The middle one of each stalls its bolt, so that a fault finds tuples in flight."""

import time
from pathlib import Path

STAGE = 400


def gate(number):
    if number % STAGE == STAGE // 2:
        Path(f"reached-{number // STAGE}").touch()
        while not Path(f"open-{number // STAGE}").exists():
            time.sleep(0.02)
    return number
