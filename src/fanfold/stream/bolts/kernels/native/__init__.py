"""The user's own function of one tuple, in CUDA C, PTX or OpenCL C, and the wrapper that batches it."""

from fanfold.stream.bolts.kernels.native.definition import Native, native

__all__ = ["Native", "native"]
