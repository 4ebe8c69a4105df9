"""Which GPUs this machine has."""

from __future__ import annotations

import ctypes
import functools
import os
import sys

from fanfold.devices.gpu.device import Gpu
from fanfold.errors import Error

_CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def cuda_devices() -> tuple[Gpu, ...]:
    """Those that can run a job. Only the first call takes time, and only where there is a driver."""
    return _cuda_devices(os.getpid())


@functools.cache
def _cuda_devices(process: int) -> tuple[Gpu, ...]:
    try:
        ctypes.CDLL(_CUDA_DRIVER)
    except OSError:
        return ()
    from fanfold.devices.gpu.runtime.opening import list_devices

    try:
        found = list_devices("cuda")
    except Error:
        return ()
    return tuple(Gpu("cuda", index) for index, device in enumerate(found) if not device.obstacle)


def describe_gpus() -> list[tuple[str, bool, str]]:
    """Each device's name, whether it can be used, and what it is; or why a kind has none."""
    from fanfold.devices.gpu.runtime.opening import list_devices

    rows = []
    for kind in ("cuda", "opencl"):
        try:
            found = list_devices(kind)
        except Error as error:
            rows.append((str(kind), False, str(error)))
            continue
        for index, device in enumerate(found):
            detail = f"{device.model}, {device.units} units, {device.memory_bytes / 2**30:.1f} GiB"
            notes = [device.obstacle, "not a GPU" * (not device.is_gpu), "no float64" * (not device.float64)]
            rows.append((f"{kind}:{index}", not device.obstacle, "; ".join(filter(None, [detail, *notes]))))
    return rows
