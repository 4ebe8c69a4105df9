"""The instruction sets that kernels are written for."""

from __future__ import annotations

import functools
from dataclasses import replace

from fanfold.devices.cpu.cores import usable_cores
from fanfold.errors import DeviceError
from fanfold.structs import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str
    needs: tuple[str, ...]  # the features of a processor that can run it
    register_bits: int
    registers: int
    mask_registers: bool = False
    rounds: bool = True  # vectors round to integers, and fuse multiply-adds, in one instruction
    converts_64_bits: bool = False  # vectors convert between floats and 64-bit integers
    features: str = ""

    @property
    def multiplies_52_bits(self) -> bool:
        return self.register_bits == 512 and "+avx512ifma" in self.features.split(",")


_V3 = ("avx2", "fma", "bmi", "bmi2", "lzcnt", "movbe", "f16c")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# The best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", "x86-64-v4", _V4, 512, 32, mask_registers=True, converts_64_bits=True),
        Target("avx2", "x86_64", "x86-64-v3", _V3, 256, 16),
        Target("sse2", "x86_64", "x86-64", (), 128, 16, rounds=False),
        Target("neon", "aarch64", "generic", (), 128, 32, converts_64_bits=True),
    )
}


def target_named(name: str | None) -> Target:
    if name is None:
        return host_target()
    if name not in TARGETS:
        raise DeviceError(f"unknown CPU target {name!r}: choose from {', '.join(TARGETS)}")
    return TARGETS[name]


@functools.cache
def host_target() -> Target:
    """The best target that runs here, tuned for this processor."""
    from fanfold.native import jit

    if not runnable_targets():
        raise DeviceError(f'the CPU device needs x86-64 or AArch64, not {jit.host().triple}: use on="python"')
    host = jit.host()
    return replace(TARGETS[runnable_targets()[0]], cpu=host.cpu, features=host.features)


@functools.cache
def runnable_targets() -> tuple[str, ...]:
    return tuple(name for name, target in TARGETS.items() if is_runnable(target))


def is_runnable(target: Target) -> bool:
    from fanfold.native import jit

    host = jit.host()
    return target.architecture == host.architecture and host.enabled.issuperset(target.needs)


def describe_host() -> str:
    target, cores = host_target(), usable_cores()
    return f"{target.cpu}, {target.name.upper()}, {cores} thread{'s' * (cores != 1)}"
