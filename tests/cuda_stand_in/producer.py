"""A library of GPU arrays, as far as DLPack goes. It writes them on a stream of its own, and never waits."""

import ctypes
import time
import weakref

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fanfold.devices.gpu import Gpu
from fanfold.devices.gpu.drivers.protocol import bytes_at

_CUDA = 2
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}  # of the DLDevice, from dlpack.h


class _Memory:
    def __init__(self, size, device):
        self.driver = Gpu("cuda", device).open().driver
        self.allocation = self.driver.allocate(size)
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (self.allocation.handle, False),
        }
        self.stream = self.driver.create_stream()
        weakref.finalize(self, _free, self.driver, self.stream, self.allocation).atexit = False


def _free(driver, stream, allocation):
    event = driver.record(stream)
    while not driver.has_happened(event):
        time.sleep(0)
    driver.free(allocation)


class GpuArray:
    """NumPy makes the capsules, over the stand-in's device memory, and then their device is rewritten."""

    def __init__(self, values, device=0):
        low, high = byte_bounds(values)
        memory = _Memory(max(high - low, 1), device)
        self._driver, self._device, self.dtype = memory.driver, device, values.dtype
        self._view = np.ndarray(
            values.shape, values.dtype, np.asarray(memory), values.ctypes.data - low, values.strides
        )
        self._values = values
        self._stream, pinned = memory.stream, self._driver.pin(max(high - low, 1))
        pinned.data[: high - low] = bytes_at(low, high - low)
        self._driver.upload(self._stream, memory.allocation, 0, pinned.data)
        self.memory = weakref.ref(memory)

    def item(self):
        return self._values.item()

    def __dlpack_device__(self):
        return _CUDA, self._device

    def __dlpack__(self, *, stream=None, max_version=None):
        from cuda.bindings.driver import CUstream

        self._driver.follow(CUstream(stream), self._driver.record(self._stream))
        capsule = self._view.__dlpack__(max_version=max_version)
        name = b"dltensor" if max_version is None else b"dltensor_versioned"
        pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
        (ctypes.c_int32 * 2).from_address(address + _DEVICE_OFFSETS[name])[:] = _CUDA, self._device
        return capsule


class OldGpuArray(GpuArray):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class CopyingGpuArray(GpuArray):
    """Like JAX's, it lets NumPy copy it to the host."""

    def __array__(self, dtype=None, copy=None):
        return self._values.copy()
