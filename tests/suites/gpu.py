"""A real GPU, for `make gpu`. CI has none."""

import os

from borrowing import borrows, lend  # noqa: F401


def devices():
    from fanfold.devices.selection import select

    return {"gpu": lambda: select(os.environ.get("FANFOLD_TESTED_GPU", "cuda"))[0]}
