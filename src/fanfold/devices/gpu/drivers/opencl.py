"""OpenCL 1.2 and later, through pyopencl."""

from __future__ import annotations

import contextlib
import functools
import platform
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fanfold.devices.gpu.drivers.protocol import (
    Allocation,
    Bytes,
    Capabilities,
    Function,
    Handle,
    OutOfDeviceMemory,
    Parameter,
    Pinned,
    build_error,
)
from fanfold.errors import DeviceError
from fanfold.extras import missing

try:
    import pyopencl
except ImportError:
    raise missing("opencl", "OpenCL needs pyopencl") from None

cl: Any = pyopencl

_PAGE = 4096
# OpenCL has no occupancy query. This is the most that a unit of a current GPU holds.
_THREADS_PER_UNIT = 2048
_NVIDIA = 0x10DE
_SCOPED_ATOMICS = {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"}
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


@functools.cache
def _devices() -> list[Any]:
    """The devices of every platform, GPUs first, and those with memory of their own first among them."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        raise DeviceError(
            "no OpenCL driver is installed. Install your GPU's driver, or PoCL to run OpenCL on the CPU. "
            "If you have one, set OCL_ICD_VENDORS to the folder of its .icd file."
        ) from None
    devices = []
    for vendor in platforms:
        with contextlib.suppress(cl.Error):  # a driver whose hardware is absent
            devices += vendor.get_devices()
    return sorted(devices, key=lambda device: (not _is_gpu(device), bool(device.host_unified_memory)))


def _is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU and not device.type & cl.device_type.CPU)


def _orders_without_scopes(device: Any) -> bool:
    """On x86 every atomic is a full fence. For NVIDIA the dialect has a line of PTX."""
    is_x86 = device.type & cl.device_type.CPU and platform.machine() in ("x86_64", "AMD64")
    return bool(is_x86 or device.vendor_id == _NVIDIA)


def _standard_with_scopes(device: Any) -> str | None:
    """The version of OpenCL C in which it has fences for the whole device, if any."""
    with contextlib.suppress(cl.Error, AttributeError):  # features came with OpenCL 3.0
        if _SCOPED_ATOMICS <= {feature.name for feature in device.opencl_c_features}:
            return "CL3.0"
    return "CL2.0" if device.opencl_c_version.startswith("OpenCL C 2.") else None


def _build_options(device: Any) -> str:
    options = ["-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if not _orders_without_scopes(device) and (standard := _standard_with_scopes(device)):
        options += f"-cl-std={standard}", "-DDEVICE_SCOPE"
    return " ".join(options)


def list_devices() -> list[Capabilities]:
    return [_capabilities(device) for device in _devices()]


def _capabilities(device: Any) -> Capabilities:
    extensions, float32 = device.extensions.split(), device.single_fp_config
    return Capabilities(
        kind="opencl",
        model=device.name.strip(),
        is_gpu=_is_gpu(device),
        units=device.max_compute_units,
        max_threads=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        shared_bytes=device.local_mem_size,
        memory_bytes=device.global_mem_size,
        max_buffer_bytes=device.max_mem_alloc_size,
        parameter_bytes=device.max_parameter_size,
        float64="cl_khr_fp64" in extensions,
        float32_subnormals=bool(float32 & cl.device_fp_config.DENORM),
        float32_rounding=bool(float32 & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        atomics64={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= set(extensions),
        fences=_orders_without_scopes(device) or _standard_with_scopes(device) is not None,
    )


class Driver:
    def __init__(self, index: int) -> None:
        self.name = f"opencl:{index}"
        self._device = _devices()[index]
        self._lock = threading.Lock()
        self._transfers: list[Any] = []
        with self._checked():
            self.capabilities = _capabilities(self._device)
            self.options = _build_options(self._device)
            self._context = cl.Context([self._device])
            self._own_stream = self.create_stream()

    @contextlib.contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            kind = OutOfDeviceMemory if error.code in _OUT_OF_MEMORY else DeviceError
            raise kind(f'{self.name}: {error}. Run the job on another device, such as on="cpu".') from None

    def build(self, source: str, entries: Sequence[str]) -> dict[str, Function]:
        with self._checked():
            # Drivers cache their binaries. pyopencl's wrapper would do so again, and warn of every log.
            program = cl._cl._Program(self._context, source)
            try:
                program._build(self.options.encode(), [self._device])
            except cl.Error as error:
                log = program.get_build_info(self._device, cl.program_build_info.LOG)
                raise build_error(self.name, log or str(error)) from None
            kernels = {entry: cl.Kernel(program, entry) for entry in entries}
            most = cl.kernel_work_group_info.WORK_GROUP_SIZE
            return {
                entry: Function(kernel, kernel.get_work_group_info(most, self._device))
                for entry, kernel in kernels.items()
            }

    def resident_groups(self, function: Function, threads: int) -> int:
        capabilities = self.capabilities
        return capabilities.units * (max(_THREADS_PER_UNIT // threads, 1) if capabilities.is_gpu else 1)

    def allocate(self, size: int) -> Allocation:
        with self._checked():
            return Allocation(cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size), size)

    def free(self, allocation: Allocation) -> None:
        with self._checked():
            allocation.handle.release()

    def pin(self, size: int) -> Pinned:
        # OpenCL has no word for it, but this is how each vendor gives out pinned memory.
        with self._checked():
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, size)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            data, _ = cl.enqueue_map_buffer(self._own_stream, buffer, access, 0, size, np.uint8)
        return Pinned(buffer, data)

    def unpin(self, pinned: Pinned) -> None:
        mapping: Any = pinned.data.base
        with self._checked():
            mapping.release(self._own_stream).wait()
            pinned.handle.release()

    def create_word(self) -> _Word:
        return _Word(self)

    def create_stream(self) -> Handle:
        with self._checked():
            return cl.CommandQueue(self._context)

    def upload(self, stream: Handle, target: Allocation, offset: int, pinned: Bytes) -> None:
        with self._checked():
            self._keep(cl.enqueue_copy(stream, target.handle, pinned, dst_offset=offset, is_blocking=False))

    def download(self, stream: Handle, pinned: Bytes, source: Allocation, offset: int) -> None:
        with self._checked():
            self._keep(cl.enqueue_copy(stream, pinned, source.handle, src_offset=offset, is_blocking=False))

    def _keep(self, transfer: Any) -> None:
        """pyopencl waits for a transfer when its event is dropped."""
        with self._lock:
            running = (event for event in self._transfers if event.command_execution_status > 0)
            self._transfers = [*running, transfer]

    def copy(
        self, stream: Handle, target: Allocation, to: int, source: Allocation, start: int, size: int
    ) -> None:
        with self._checked():
            cl.enqueue_copy(
                stream, target.handle, source.handle, byte_count=size, src_offset=start, dst_offset=to
            )

    def fill(self, stream: Handle, target: Allocation, offset: int, count: int, value: np.generic) -> None:
        with self._checked():
            cl.enqueue_fill_buffer(stream, target.handle, value, offset, count * value.itemsize)

    def launch(
        self, stream: Handle, function: Function, groups: int, threads: int, parameters: Sequence[Parameter]
    ) -> None:
        kernel = function.handle
        with self._checked(), self._lock:  # arguments are set one by one, on the kernel itself
            for place, parameter in enumerate(parameters):
                kernel.set_arg(place, parameter.handle if isinstance(parameter, Allocation) else parameter)
            cl.enqueue_nd_range_kernel(stream, kernel, (groups * threads,), (threads,))

    def record(self, stream: Handle) -> Handle:
        with self._checked():
            event = cl.enqueue_marker(stream)
            stream.flush()
        return event

    def follow(self, stream: Handle, event: Handle) -> None:
        with self._checked():
            cl.enqueue_barrier(stream, [event])

    def follow_producers(self, stream: Handle) -> None:
        """Arrays are borrowed only on CUDA."""

    def has_happened(self, event: Handle) -> bool:
        with self._checked():
            status = event.command_execution_status
        if status < 0:
            name = cl.status_code.to_string(status, "error %d")
            raise DeviceError(f'{self.name}: a command failed with {name}. Run the job with on="cpu".')
        return bool(status == cl.command_execution_status.COMPLETE)


class _Word:
    """OpenCL 1.2 does not promise that a running kernel sees a change. The next one always does."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        memory = np.zeros(2 * _PAGE, np.uint8)
        self._host = memory[-memory.ctypes.data % _PAGE :][:_PAGE].view(np.int32)
        with driver._checked():
            buffer = cl.Buffer(driver._context, cl.mem_flags.USE_HOST_PTR, hostbuf=self._host)
        self.allocation = Allocation(buffer, _PAGE)

    def set(self, value: int) -> None:
        self._host[0] = value
        if self._driver.capabilities.is_gpu:  # which may have its own copy
            with self._driver._checked():
                cl.enqueue_copy(self._driver._own_stream, self.allocation.handle, np.array([value], np.int32))
