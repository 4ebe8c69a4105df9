"""Kernels as hardware pipelines. Only `device` may be imported without the `fpga` extra."""
