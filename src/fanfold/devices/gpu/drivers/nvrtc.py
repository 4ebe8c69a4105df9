"""CUDA C++ to machine code, through NVRTC. It needs no driver and no GPU."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fanfold import disk_cache
from fanfold.devices.gpu.drivers.protocol import build_error
from fanfold.errors import DeviceError
from fanfold.extras import install_command, missing

try:
    from cuda.bindings import nvrtc
except ImportError:
    raise missing("cuda", "CUDA needs cuda-bindings") from None

# Without these, results would differ from the CPU's.
_EXACT = ("--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false")
OPTIONS = (*_EXACT, "--std=c++17", "--ptxas-options=--verbose")


@dataclass(frozen=True)
class Compiled:
    ptx: bytes
    cubin: bytes  # empty for an architecture that only the driver knows
    log: str  # with each kernel's registers and spills

    @property
    def spilled_bytes(self) -> int:
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", self.log)))


@functools.cache
def version() -> tuple[int, int]:
    try:
        major, minor = _call(nvrtc.nvrtcVersion)
    except (RuntimeError, OSError):
        raise missing("cuda", "CUDA needs NVRTC, NVIDIA's run-time compiler") from None
    return major, minor


@functools.cache
def architectures() -> tuple[int, ...]:
    """Those that this NVRTC knows, oldest first: 90 is sm_90."""
    version()
    return tuple(sorted(*_call(nvrtc.nvrtcGetSupportedArchs)))


def obstacle(architecture: int) -> str:
    oldest = architectures()[0]
    return "" if architecture >= oldest else f"it is sm_{architecture}, and NVRTC needs sm_{oldest} or later"


def image_of(source: str, architecture: int) -> bytes:
    """What the driver loads."""

    def image() -> bytes:
        compiled = compile_source(source, architecture)
        return compiled.cubin or compiled.ptx

    key = disk_cache.key_for(source, str(architecture), str(version()), *OPTIONS)
    return disk_cache.remembered("cuda", key, image)


def compile_source(source: str, architecture: int) -> Compiled:
    """ptxas keeps registers few, for occupancy's sake. If it spills to do so, it is told not to."""
    compiled = compile_once(source, architecture)
    return compile_once(source, architecture, "-DANY_REGISTERS") if compiled.spilled_bytes else compiled


def compile_once(source: str, architecture: int, *extra: str) -> Compiled:
    known = max(each for each in architectures() if each <= architecture)
    # For a GPU newer than NVRTC, the driver finishes the job from PTX.
    target = f"sm_{known}" if known == architecture else f"compute_{known}"
    options = [option.encode() for option in (*OPTIONS, *extra, f"--gpu-architecture={target}")]
    (program,) = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"fanfold.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        text = log.rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise build_error(f"NVRTC for {target}", text or status.name)
        ptx = _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return Compiled(ptx, _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: Any, get_size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
    (size,) = _call(get_size, program)
    output = bytearray(size)
    if size:
        _call(get, program, output)
    return bytes(output)


def _call(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    status, *results = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise DeviceError(
            f"{function.__name__} failed with {status.name}. Reinstall NVRTC: {install_command('cuda')}"
        )
    return list(results)
