"""NVRTC, which compiles CUDA without a GPU, and so runs nothing."""


def devices():
    return {}
