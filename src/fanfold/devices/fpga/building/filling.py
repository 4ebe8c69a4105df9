"""Filling the chip: measure one core, copy it as often as it fits, and back off if that does not route."""

from __future__ import annotations

from fanfold.devices.fpga.building.flow import Flow, Routed
from fanfold.devices.fpga.building.resources import CHIP, PLACEABLE, does_not_fit
from fanfold.devices.fpga.device import MOST_CORES


def most_cores(flow: Flow) -> int:
    """By synthesis. Raises DeviceError if not even one fits."""
    core = flow.core_resources()
    if not core.within(CHIP):
        raise does_not_fit(flow.design, 1, core)
    one = flow.resources(1)
    if not one.within(CHIP):
        raise does_not_fit(flow.design, 1, one)
    cores = max((n for n in range(1, MOST_CORES + 1) if one.plus(core, n - 1).within(PLACEABLE)), default=1)
    # The interface grows a little with the number of cores.
    while cores > 1 and not (used := flow.resources(cores)).within(PLACEABLE):
        cores = max((n for n in range(1, cores) if used.plus(core, n - cores).within(PLACEABLE)), default=1)
    return cores


def require_room(flow: Flow, cores: int) -> None:
    core = flow.core_resources()
    used = core.plus(core, cores - 1)
    if not used.within(CHIP) or not (used := flow.resources(cores)).within(CHIP):
        raise does_not_fit(flow.design, cores, used, most_cores(flow))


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


def _speed(routed: Routed | None) -> float:
    return routed.cores * routed.most_mhz if routed else 0
