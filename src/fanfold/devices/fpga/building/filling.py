"""Filling the chip: measure one core, copy it as often as it fits, and back off if that does not route."""

from __future__ import annotations

from fanfold.devices.fpga.building.flow import Flow, Routed
from fanfold.devices.fpga.building.resources import CHIP, PLACEABLE, Resources, does_not_fit
from fanfold.devices.fpga.device import MOST_CORES


def most_cores(flow: Flow) -> int:
    """By synthesis. Raises DeviceError if not even one fits."""
    core = flow.core_resources()
    if not core.within(CHIP):
        raise does_not_fit(flow.design, 1, core)
    one = flow.resources(1)
    if not one.within(CHIP):
        raise does_not_fit(flow.design, 1, one)
    cores = _copies(core, one, MOST_CORES)
    # The interface grows a little with the number of cores.
    while cores > 1 and not (used := flow.resources(cores)).within(PLACEABLE):
        cores = _copies(core, used.plus(core, 1 - cores), cores - 1)
    return cores


def require_room(flow: Flow, cores: int) -> None:
    core = flow.core_resources()
    used = core.plus(core, cores - 1)
    if not used.within(CHIP) or not (used := flow.resources(cores)).within(CHIP):
        raise does_not_fit(flow.design, cores, used, _copies(core, core, cores - 1) * core.within(CHIP))


def route_exactly(flow: Flow, cores: int) -> Routed:
    require_room(flow, cores)
    if (routed := flow.route(cores)) is None:
        raise does_not_fit(flow.design, cores, flow.resources(cores))
    return routed


def fill(flow: Flow) -> Routed:
    """The fastest of the designs tried. One that misses the clock is kept if no smaller one could beat it."""
    cores, best = most_cores(flow), None
    while cores and cores * flow.target.mhz > _speed(best):
        routed = flow.route(cores)
        best = max(best, routed, key=_speed)
        cores = cores * 7 // 8
    if best is None:
        raise does_not_fit(flow.design, 1, flow.resources(1))
    return best


def _copies(core: Resources, first: Resources, most: int) -> int:
    """How many cores fit, if a design with one takes `first`."""
    return max((n for n in range(1, most + 1) if first.plus(core, n - 1).within(PLACEABLE)), default=1)


def _speed(routed: Routed | None) -> float:
    return routed.cores * routed.most_mhz if routed else 0
