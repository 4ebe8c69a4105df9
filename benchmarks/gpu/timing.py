"""Times whole calls, from Python to an answer on the host, and judges the targets."""

import gc
import importlib
import math
import time

from benchmarks.gpu.with_fanfold import Fanfold
from benchmarks.gpu.workloads import COPY_SHARE
from benchmarks.tables import verdict

FANFOLD = "fanfold"
PEERS = {
    "CuPy": ("with_cupy", "CuPy"),
    "CuPy Generator": ("with_cupy", "CuPyGenerator"),
    "PyTorch": ("with_torch", "PyTorch"),
    "torch.compile": ("with_torch", "CompiledPyTorch"),
    "Numba": ("with_numba", "Numba"),
}


class Disagreement(Exception):
    """A peer's answer is not fanfold's, so comparing their speeds would mean nothing."""


def shortest_time(run, rounds):
    shortest = math.inf
    for _ in range(rounds):
        start = time.perf_counter()
        run()
        shortest = min(shortest, time.perf_counter() - start)
    return shortest


def copy_rate(device, size, rounds):
    """Bytes read plus bytes written, a second, by the driver's own copy within the device."""
    context = device.open()
    stream, source, target = context.stream(), context.allocate(size), context.allocate(size)
    stream.fill(source)

    def copy():
        stream.copy(target, source, size)
        stream.finish()

    return 2 * size / shortest_time(copy, rounds + 1)


def measure(workload, device, peers, rounds):
    """Each contender's rate, or else the exception that stopped it. One at a time has the GPU's memory."""
    run = getattr(Fanfold(device), workload.task)(*workload.arguments)
    ours = run()
    rates = {FANFOLD: workload.count / shortest_time(run, rounds)}
    del run
    for name in peers:
        try:
            rates[name] = _peer_rate(name, workload, device, ours, rounds)
        except Exception as error:  # a peer that is missing or broken must not lose the others' figures
            rates[name] = error.with_traceback(None)
    return rates


def _peer_rate(name, workload, device, ours, rounds):
    module, cls = PEERS[name]
    peer = getattr(importlib.import_module(f"benchmarks.gpu.{module}"), cls)(device)
    run = getattr(peer, workload.task)(*workload.arguments)
    if not abs((theirs := run()) - ours) <= workload.tolerance * abs(ours):
        raise Disagreement(f"its answer is {theirs}, and fanfold's is {ours}")
    rate = workload.count / shortest_time(run, rounds)
    del run
    gc.collect()
    peer.release()
    return rate


def judged(workload, rates, copy):
    """The target and how it went. One that needs a peer who did not run is never met."""
    ours = rates[FANFOLD]
    if workload.target == "copy":
        return f"{ours / copy:.0%} of copy, against {COPY_SHARE:.0%}: {verdict(ours >= COPY_SHARE * copy)}"
    ran = [rates[name] for name in PEERS if isinstance(rates.get(name), float)]
    lead = f"{ours / max(ran):.2f}x the best peer" if ran else "no peer ran"
    if workload.target is None:
        return lead
    if len(ran) < len(PEERS) and ours > max(ran, default=0):
        return f"{lead}: not judged"
    return f"{lead}: {verdict(ours > max(ran))}"
