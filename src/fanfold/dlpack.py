"""Arrays that CuPy, PyTorch or JAX keep on a CUDA GPU, borrowed through DLPack.

To the compiler, such an array is a NumPy array of the same type, shape, strides and alignment. That one
holds no data until `fetch` fills it, which must happen before any device but its own GPU is given it.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import sys
import weakref
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.errors import ArgumentError
from fanfold.structs import dataclass

_TO_HOST = "copy it to the host first: .get() in CuPy, .cpu() in PyTorch, np.asarray() in JAX"

_CUDA, _CUDA_MANAGED = 2, 13
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_LEGACY_STREAM = 1  # the producer makes this stream wait for its own, and fanfold's streams wait for this
_NO_RESERVE = 0x4000  # a GPU may have more memory than its host
_VERSION = (1, 0)
_REFUSALS = (TypeError, ValueError, BufferError, RuntimeError)

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


@dataclass(frozen=True, eq=False)
class Loan:
    device: str  # "cuda:0"
    shift: int  # from an address in the NumPy array to the same byte's on the GPU
    array: Any
    capsule: object  # it is never consumed, so the producer keeps the memory until this is dropped


# A reference to each loan that is alive. While there is none, no argument needs a second look.
on_loan: set[weakref.ref[Loan]] = set()


class _Placeholder(mmap.mmap):
    """Address space, which costs nothing unless it is filled."""

    loan: Loan
    layout: tuple[list[int], np.dtype[Any], int, list[int] | None]  # shape, dtype, offset and strides
    is_filled = False

    def array(self) -> NDArray[Any]:
        shape, dtype, offset, strides = self.layout
        return np.ndarray(shape, dtype, self, offset, strides)


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray) or not hasattr(type(value), "__dlpack_device__"):
        return False
    try:
        return value.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)
    except _REFUSALS:  # such as an array sharded over several
        return False


def borrow(value: Any) -> Any:
    """What stands for an array on a GPU, or the NumPy scalar in a 0-d one. Anything else, as it is."""
    if not is_on_gpu(value):
        return value
    capsule = _export(value)
    tensor = _tensor_in(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits not in (8, 16, 32, 64):
        raise ArgumentError(
            f"unsupported dtype {getattr(value, 'dtype', tensor.code)}: a compiled job reads bool, integer, "
            "float32 and float64 arrays. Convert it first."
        )
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    if not tensor.ndim:
        return np.array(value.item(), dtype)
    shape = tensor.shape[: tensor.ndim]
    strides = [each * dtype.itemsize for each in tensor.strides[: tensor.ndim]] if tensor.strides else None
    if not all(shape):
        return np.empty(shape, dtype)
    return _stand_in(value, capsule, tensor, dtype, shape, strides)


def _export(value: Any) -> object:
    try:
        with _on_its_device(value):
            try:
                return value.__dlpack__(stream=_LEGACY_STREAM, max_version=_VERSION)
            except TypeError:  # a producer from before DLPack 1.0
                return value.__dlpack__(stream=_LEGACY_STREAM)
    except _REFUSALS as error:
        raise ArgumentError(f"cannot borrow this {type(value).__name__} through DLPack: {error}") from error


def _on_its_device(value: Any) -> Any:
    """CuPy and PyTorch take the stream to be one of the current device's."""
    for name, array in ("torch", "Tensor"), ("cupy", "ndarray"):
        library = sys.modules.get(name)
        if library is not None and isinstance(value, getattr(library, array)):
            return library.cuda.device(value.device) if name == "torch" else value.device
    return contextlib.nullcontext()


def _tensor_in(capsule: object) -> _Tensor:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address)
    versioned = _VersionedTensor.from_address(address)
    if name != b"dltensor_versioned" or versioned.major != _VERSION[0]:
        raise ArgumentError(f"this array has a version of DLPack that fanfold does not know: {_TO_HOST}.")
    tensor: _Tensor = versioned.tensor
    return tensor


def _stand_in(
    value: Any,
    capsule: object,
    tensor: _Tensor,
    dtype: np.dtype[Any],
    shape: list[int],
    strides: list[int] | None,
) -> NDArray[Any]:
    if strides is None:
        reaches = [(int(np.prod(shape)) - 1) * dtype.itemsize]
    else:
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    first = tensor.data + tensor.byte_offset
    before = -sum(min(reach, 0) for reach in reaches)
    offset = (first - before) % mmap.PAGESIZE + before
    size = offset + sum(max(reach, 0) for reach in reaches) + dtype.itemsize
    if sys.platform == "linux":
        placeholder = _Placeholder(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
    else:
        placeholder = _Placeholder(-1, size)
    placeholder.layout = shape, dtype, offset, strides
    array = placeholder.array()
    placeholder.loan = Loan(f"cuda:{tensor.device}", first - array.ctypes.data, value, capsule)
    on_loan.add(weakref.ref(placeholder.loan, on_loan.discard))
    return array


def _placeholder_of(argument: object) -> _Placeholder | None:
    while isinstance(argument, np.ndarray):
        argument = argument.base
    return argument if type(argument) is _Placeholder else None


def loan_of(argument: object) -> Loan | None:
    """Of a borrowed array, or a view of one."""
    placeholder = _placeholder_of(argument)
    return None if placeholder is None else placeholder.loan


def lenders(arguments: Iterable[object]) -> set[str]:
    """The GPUs that hold any of these."""
    if not on_loan:
        return set()
    return {loan.device for argument in arguments if (loan := loan_of(argument)) is not None}


def fetch(arguments: Iterable[object], readers: Collection[str]) -> None:
    """Copy to the host the borrowed arrays that are not on every one of these devices."""
    for placeholder in map(_placeholder_of, arguments):
        if placeholder is None or placeholder.is_filled:
            continue
        if any(reader != placeholder.loan.device for reader in readers):
            np.copyto(placeholder.array(), to_host(placeholder.loan.array))
            placeholder.is_filled = True


def to_host(value: Any) -> NDArray[Any]:
    with contextlib.suppress(*_REFUSALS), _on_its_device(value):
        return np.from_dlpack(value, device="cpu")
    if hasattr(value, "__array__"):
        with contextlib.suppress(*_REFUSALS):
            return np.asarray(value)
    device = f"cuda:{value.__dlpack_device__()[1]}"
    raise ArgumentError(
        f'this {type(value).__name__} is on {device}, and is needed elsewhere. Run with on="{device}" alone, '
        f"with no ff.const or checkpoint, or {_TO_HOST}."
    )
