"""GPUs, through CUDA or OpenCL. Nothing here loads a GPU library until a job runs."""

from fanfold.devices.gpu.device import Gpu

__all__ = ["Gpu"]
