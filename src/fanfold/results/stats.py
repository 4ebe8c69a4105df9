"""What `ff.stats` gives."""

from typing import Any, NamedTuple


class Stats(NamedTuple):
    """What `ff.stats` gives. `var` divides by count - 1, and `stderr` is the standard error of the mean."""

    count: Any
    mean: Any
    var: Any
    std: Any
    stderr: Any
    min: Any
    max: Any
