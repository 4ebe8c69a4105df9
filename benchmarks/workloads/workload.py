"""What a benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

SEED = 1


def as_it_is(result):
    return result


@dataclass(frozen=True)
class Peer:
    # Imports, compiles and converts, outside the peer's time, and gives the function to time.
    prepare: Callable[[], Callable[[], Any]]
    answer: Callable[[Any], Any] = as_it_is  # from that function's result to what `answers` compares
    has_own_generator: bool = False


@dataclass(frozen=True)
class Demand:
    """What one unit of a job asks of the part of the machine that should bound it."""

    limit: str  # a name in `limits.PROBES`
    amount: float
    counted: str  # how, for the page


@dataclass(frozen=True)
class Workload:
    count: int
    unit: str
    fanfold: Callable[[Any], Any]  # takes the device
    peers: dict[str, Peer]  # a name may end in a setting, as "Numba (fastmath)" does
    demand: Demand
    answer: Callable[[Any], Any] = as_it_is
    # How far a peer's answer may be from fanfold's, as a fraction: by rounding, and by its own generator.
    rounding: float = 1e-9
    noise: float = 0.0
