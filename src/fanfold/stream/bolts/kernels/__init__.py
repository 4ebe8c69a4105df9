"""The kernel bolt: tuples are batched, and a compiled mapper runs over each batch on a device."""

from fanfold.stream.bolts.kernels.definition import kernel
from fanfold.stream.bolts.kernels.native import native

__all__ = ["kernel", "native"]
