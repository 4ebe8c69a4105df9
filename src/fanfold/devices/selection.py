"""From `on=` and FANFOLD_ON to devices."""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import re
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from fanfold import dlpack
from fanfold.checks import positive_integer
from fanfold.devices.cpu import Cpu, describe_host
from fanfold.devices.gpu import Gpu, cuda_devices, describe_gpus
from fanfold.devices.protocol import Arguments, Device
from fanfold.devices.python import Python, inside_mapper
from fanfold.errors import ArgumentError, DeviceError
from fanfold.structs import dataclass

Choice: TypeAlias = str | Device | Python
On: TypeAlias = Choice | list[Any] | tuple[Choice, ...] | None


class Reinforced(Cpu):
    """The default where CUDA is installed: every core, and the GPUs too once a job has proved long."""

    def reserves(self) -> tuple[Device, ...]:
        return cuda_devices()


_EVERY_CORE = Cpu()
# Asking os.environ for a name that it lacks raises twice inside, and would be a tenth of a brief job.
_ENVIRONMENT = os.environ
_SETTINGS, _SETTING = vars(os.environ).get("_data", os.environ), "FANFOLD_ON"
if _SETTINGS is not os.environ:
    _SETTING = os.environ.encodekey(_SETTING)
_MOST_PROCESSES = 1024
_KNOWN = 'The devices are "cpu", "cuda", "cuda:1", "opencl", "fpga", "mpi" and "python".'


def cpu(threads: int | None = None) -> Device:
    """SIMD code on threads: by default, one for each core that this process may use."""
    return Cpu(threads)


def cuda(index: int = 0) -> Device:
    """An NVIDIA GPU, numbered as CuPy and PyTorch number them."""
    return Gpu("cuda", index)


def opencl(index: int = 0) -> Device:
    """An OpenCL device, numbered as `fanfold devices` lists them: GPUs first."""
    return Gpu("opencl", index)


def python(processes: int = 1) -> Python:
    """The mapper as ordinary Python: on the calling thread, or in several worker processes."""
    return Python(positive_integer(processes, "processes=", _MOST_PROCESSES))


def select(on: On) -> Python | tuple[Device, ...]:
    """Plain Python, or the compiled devices that share the job."""
    if on is None:
        return Python() if inside_mapper.get() else _from_environment()
    if not isinstance(on, list | tuple):
        device = _device(on)
        return device if isinstance(device, Python) else (device,)
    if len(on) == 1:
        return select(on[0])
    devices = tuple(device for device in map(_device, on) if not isinstance(device, Python))
    if not on:
        raise DeviceError(f"on= lists no device. {_KNOWN}")
    if len(devices) < len(on):
        raise DeviceError('"python" cannot share a job with another device: its results may differ.')
    if len({device.name for device in devices}) < len(devices):
        raise DeviceError(f"a device is listed twice: {', '.join(device.name for device in devices)}.")
    for device in devices:
        # A job does not wait for all of its devices to load, so it would miss that one is not there.
        if (check := getattr(device, "check", None)) is not None:
            check()
    return devices


@functools.cache
def _default() -> Device:
    return _EVERY_CORE if importlib.util.find_spec("cuda") is None else Reinforced()


def near(arguments: Arguments, devices: Sequence[Device]) -> Sequence[Device]:
    """The devices, with these arguments within their reach. By default, a job goes to its arrays' GPU."""
    if holders := dlpack.lenders(arguments):
        if len(holders) == 1 and len(devices) == 1 and type(devices[0]) is Reinforced:
            devices = (cuda(int(holders.pop().removeprefix("cuda:"))),)
        dlpack.fetch(arguments, [device.name for device in devices])
    return devices


def _from_environment() -> Python | tuple[Device, ...]:
    setting = os.environ.get("FANFOLD_ON")
    if not setting or setting.isspace():
        return (_default(),)
    try:
        return select([name.strip() for name in setting.split(",")])
    except DeviceError as error:
        raise DeviceError(f"FANFOLD_ON={setting}: {error}") from None


def choice_of(on: Any) -> Hashable | None:
    """What is equal for calls that select the same CPU. None if this one may select anything else."""
    if on is None:
        if inside_mapper.get():
            return None
        if (os.environ is _ENVIRONMENT and _SETTING not in _SETTINGS) or not (on := os.getenv("FANFOLD_ON")):
            return "default"
    return on if type(on) is Cpu or (type(on) is str and on == "cpu") else None


def _device(choice: Any) -> Device | Python:
    if choice == "cpu":
        return _EVERY_CORE
    if choice == "python":
        return Python()
    if isinstance(choice, str):
        if gpu := re.fullmatch("(cuda|opencl)(?::([0-9]{1,9}))?", choice):
            return (cuda if gpu[1] == "cuda" else opencl)(int(gpu[2] or 0))
        if board := re.fullmatch("fpga(?::(.+))?", choice):
            from fanfold.devices.fpga.device import fpga

            return fpga(board[1])
        raise DeviceError(f"unknown device {choice!r}. {_KNOWN}")
    if isinstance(choice, type) or not (hasattr(choice, "load") and hasattr(choice, "name")):
        raise ArgumentError(f'on= takes a device, such as "cpu" or ff.cpu(threads=2), not {choice!r}.')
    device: Device | Python = choice
    return device


@dataclass(frozen=True)
class DeviceStatus:
    name: str
    usable: bool
    detail: str  # what it is, or why it cannot be used


def survey() -> list[DeviceStatus]:
    """Every kind of device, and whether it can be used here."""
    from fanfold.devices.fpga.device import describe_fpga

    interpreter = f"{platform.python_implementation()} {platform.python_version()}"
    return [
        _cpu_status(),
        DeviceStatus("python", True, f"the mapper as ordinary Python, on {interpreter}"),
        *(DeviceStatus(*row) for row in describe_gpus()),
        DeviceStatus("fpga", *describe_fpga()),
    ]


def _cpu_status() -> DeviceStatus:
    try:
        return DeviceStatus("cpu", True, describe_host())
    except (ImportError, OSError) as error:
        return DeviceStatus("cpu", False, f"LLVM cannot be loaded ({error}): pip install llvmlite")
    except DeviceError as error:
        return DeviceStatus("cpu", False, str(error))
