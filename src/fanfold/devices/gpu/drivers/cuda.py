"""CUDA's driver API, through cuda-bindings."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fanfold.devices.gpu.drivers import nvrtc
from fanfold.devices.gpu.drivers.protocol import (
    Allocation,
    Bytes,
    Capabilities,
    Function,
    Handle,
    OutOfDeviceMemory,
    Parameter,
    Pinned,
    bytes_at,
)
from fanfold.errors import DeviceError

from cuda.bindings import driver as cu  # isort: skip  (importing nvrtc names a missing extra)

_Status, _Attribute = cu.CUresult, cu.CUdevice_attribute
_PARAMETER_BYTES = 4096
_UPDATE = "Update the NVIDIA driver"
_ADVICE = {
    _Status.CUDA_ERROR_NO_DEVICE: 'There is no CUDA GPU, or CUDA_VISIBLE_DEVICES hides it. Use on="cpu"',
    _Status.CUDA_ERROR_OUT_OF_MEMORY: 'Free some of the GPU\'s memory, or use on="cpu"',
    _Status.CUDA_ERROR_DEVICE_UNAVAILABLE: "Another process has this GPU to itself. Wait, or use another",
    _Status.CUDA_ERROR_NOT_INITIALIZED: "CUDA does not survive a fork. Start workers with the spawn method",
    _Status.CUDA_ERROR_STUB_LIBRARY: "libcuda is the toolkit's stub. Install the NVIDIA driver",
    _Status.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: "The NVIDIA driver was updated. Restart the machine",
    _Status.CUDA_ERROR_UNSUPPORTED_PTX_VERSION: _UPDATE,
    _Status.CUDA_ERROR_LAUNCH_TIMEOUT: "The display's watchdog ended a kernel. Use a GPU with no display",
}
_RESTART = 'Restart Python to use this GPU again, or use on="cpu"'


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return _result(name, function, function(*arguments))


def _result(name: str, function: Callable[..., Any], outcome: tuple[Any, ...]) -> Any:
    """What a call returned besides its status, if anything."""
    status, *results = outcome
    if status != _Status.CUDA_SUCCESS:
        kind = OutOfDeviceMemory if status == _Status.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        raise kind(f"{name}: {function.__name__} failed with {status.name}. {_ADVICE.get(status, _RESTART)}.")
    return results[0] if results else None


@functools.cache
def list_devices() -> list[Capabilities]:
    try:
        version = _call("cuda", cu.cuDriverGetVersion) // 1000
    except DeviceError:
        raise
    except (RuntimeError, OSError):  # the binding cannot load libcuda
        raise DeviceError('no NVIDIA driver is installed. Install one, or use on="cpu".') from None
    _call("cuda", cu.cuInit, 0)
    if version < (needed := nvrtc.version()[0]):
        raise DeviceError(f"the NVIDIA driver supports CUDA {version}, and NVRTC needs {needed}. {_UPDATE}.")
    return [_capabilities(index) for index in range(_call("cuda", cu.cuDeviceGetCount))]


def _capabilities(index: int) -> Capabilities:
    call = functools.partial(_call, f"cuda:{index}")
    device = call(cu.cuDeviceGet, index)

    def attribute(name: str) -> int:
        return int(call(cu.cuDeviceGetAttribute, getattr(_Attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device))

    memory = call(cu.cuDeviceTotalMem, device)
    architecture = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
    is_prohibited = attribute("COMPUTE_MODE") == cu.CUcomputemode.CU_COMPUTEMODE_PROHIBITED
    return Capabilities(
        kind="cuda",
        model=call(cu.cuDeviceGetName, 256, device).partition(b"\0")[0].decode(errors="replace"),
        is_gpu=True,
        units=attribute("MULTIPROCESSOR_COUNT"),
        max_threads=attribute("MAX_THREADS_PER_BLOCK"),
        shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
        memory_bytes=memory,
        max_buffer_bytes=memory,
        parameter_bytes=_PARAMETER_BYTES,
        architecture=architecture,
        obstacle="its compute mode is prohibited" if is_prohibited else nvrtc.obstacle(architecture),
    )


class Driver:
    """It works in the device's primary context, as CuPy, PyTorch and JAX do, and so can read their arrays."""

    def __init__(self, index: int) -> None:
        self.name = f"cuda:{index}"
        self.capabilities = list_devices()[index]
        device = _call(self.name, cu.cuDeviceGet, index)
        self._context = _call(self.name, cu.cuDevicePrimaryCtxRetain, device)
        self._process = os.getpid()
        self._own_stream = self.create_stream()

    def _try(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The thread gets its own context back afterwards: that is other libraries' current device."""
        _call(self.name, cu.cuCtxPushCurrent, self._context)
        try:
            return function(*arguments)
        finally:
            cu.cuCtxPopCurrent()

    def _do(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _result(self.name, function, self._try(function, *arguments))

    def _owned(self, handle: Handle, destroy: Callable[..., Any]) -> _Owned:
        owned = _Owned(handle)
        weakref.finalize(owned, self._destroy, destroy, handle).atexit = False
        return owned

    def _destroy(self, destroy: Callable[..., Any], handle: Handle) -> None:
        if os.getpid() == self._process:
            with contextlib.suppress(DeviceError):  # a device that has failed keeps what it has
                self._do(destroy, handle)

    def build(self, source: str, entries: Sequence[str]) -> dict[str, Function]:
        return self.load(nvrtc.image_of(source, self.capabilities.architecture), entries)

    def load(self, image: bytes, entries: Sequence[str]) -> dict[str, Function]:
        module = self._owned(self._do(cu.cuModuleLoadData, image), cu.cuModuleUnload)
        most = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        handles = {name: self._do(cu.cuModuleGetFunction, module.handle, name.encode()) for name in entries}
        return {
            name: Function(_Owned(handle, module), self._do(cu.cuFuncGetAttribute, most, handle))
            for name, handle in handles.items()
        }

    def resident_groups(self, function: Function, threads: int) -> int:
        each = self._do(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor, function.handle.handle, threads, 0)
        return self.capabilities.units * max(int(each), 1)

    def allocate(self, size: int) -> Allocation:
        return Allocation(int(self._do(cu.cuMemAlloc, size)), size)

    def free(self, allocation: Allocation) -> None:
        self._do(cu.cuMemFree, allocation.handle)

    def pin(self, size: int) -> Pinned:
        address = int(self._do(cu.cuMemHostAlloc, size, 0))
        return Pinned(address, bytes_at(address, size))

    def unpin(self, pinned: Pinned) -> None:
        self._do(cu.cuMemFreeHost, pinned.handle)

    def create_word(self) -> _Word:
        return _Word(self)

    def create_stream(self) -> Handle:
        return self._do(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)

    def upload(self, stream: Handle, target: Allocation, offset: int, pinned: Bytes) -> None:
        self._do(cu.cuMemcpyHtoDAsync, target.handle + offset, pinned.ctypes.data, pinned.size, stream)

    def download(self, stream: Handle, pinned: Bytes, source: Allocation, offset: int) -> None:
        self._do(cu.cuMemcpyDtoHAsync, pinned.ctypes.data, source.handle + offset, pinned.size, stream)

    def copy(
        self, stream: Handle, target: Allocation, to: int, source: Allocation, start: int, size: int
    ) -> None:
        self._do(cu.cuMemcpyDtoDAsync, target.handle + to, source.handle + start, size, stream)

    def fill(self, stream: Handle, target: Allocation, offset: int, count: int, value: np.generic) -> None:
        address, pattern = target.handle + offset, value.tobytes()
        if pattern[:4] == pattern[4:]:
            pattern, count = pattern[:4], 2 * count
        if len(pattern) < 8:
            memset = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}[len(pattern)]
            self._do(memset, address, int.from_bytes(pattern, "little"), count, stream)
            return
        # There is no 64-bit fill, so each half is a column of a matrix whose rows are 8 bytes.
        for start in (0, 4):
            half = int.from_bytes(pattern[start : start + 4], "little")
            self._do(cu.cuMemsetD2D32Async, address + start, 8, half, 1, count, stream)

    def launch(
        self, stream: Handle, function: Function, groups: int, threads: int, parameters: Sequence[Parameter]
    ) -> None:
        values = [_bytes_of(parameter) for parameter in parameters]
        pointers = (ctypes.c_char_p * len(values))(*values)
        shape = groups, 1, 1, threads, 1, 1
        self._do(cu.cuLaunchKernel, function.handle.handle, *shape, 0, stream, ctypes.addressof(pointers), 0)

    def record(self, stream: Handle) -> Handle:
        created = self._do(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        event = self._owned(created, cu.cuEventDestroy)
        self._do(cu.cuEventRecord, created, stream)
        return event

    def follow(self, stream: Handle, event: Handle) -> None:
        self._do(cu.cuStreamWaitEvent, stream, event.handle, 0)

    def follow_producers(self, stream: Handle) -> None:
        self.follow(stream, self.record(cu.CUstream(cu.CU_STREAM_LEGACY)))

    def has_happened(self, event: Handle) -> bool:
        outcome = self._try(cu.cuEventQuery, event.handle)
        if outcome[0] == _Status.CUDA_ERROR_NOT_READY:
            return False
        _result(self.name, cu.cuEventQuery, outcome)
        return True


@dataclass(frozen=True, eq=False)
class _Owned:
    handle: Handle
    parent: _Owned | None = None


def _bytes_of(parameter: Parameter) -> bytes:
    if isinstance(parameter, Allocation):
        return int(parameter.handle).to_bytes(8, "little")
    return parameter.tobytes() if isinstance(parameter, np.generic) else parameter


class _Word:
    """It is in device memory, where polling is cheap. A copy engine changes it while kernels run."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._staging = driver.pin(4)
        self.allocation = driver.allocate(4)
        self.set(0)

    def set(self, value: int) -> None:
        driver = self._driver
        self._staging.data.view(np.int32)[0] = value
        driver.upload(driver._own_stream, self.allocation, 0, self._staging.data)
        driver._do(cu.cuStreamSynchronize, driver._own_stream)
