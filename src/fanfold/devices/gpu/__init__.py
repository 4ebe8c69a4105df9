"""GPUs, through CUDA or OpenCL. Nothing here loads a GPU library until it is needed."""

from fanfold.devices.gpu.device import Gpu
from fanfold.devices.gpu.discovery import cuda_devices, describe_gpus

__all__ = ["Gpu", "cuda_devices", "describe_gpus"]
