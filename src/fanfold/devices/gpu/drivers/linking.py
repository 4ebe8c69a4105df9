"""CUDA C++ linked with PTX, through nvJitLink. It needs no driver and no GPU."""

from __future__ import annotations

import re

from fanfold.devices.gpu.drivers import nvrtc
from fanfold.devices.gpu.drivers.protocol import build_error
from fanfold.extras import missing

from cuda.bindings import nvjitlink  # isort: skip  (importing nvrtc names a missing extra)

_FUNCTION = re.compile(r"\.func\s*(\([^)]*\))?\s*([\w$]+)\s*(\([^)]*\))?")


def linked(source: str, ptx: str, architecture: int) -> bytes:
    """What the driver loads. The source declares the functions that the PTX defines."""
    caller = nvrtc.compile_once(source, architecture, "--relocatable-device-code=true").ptx
    _compare(_functions(caller.decode()), _functions(ptx))
    try:
        handle = nvjitlink.create(1, [f"-arch=sm_{architecture}"])
    except (RuntimeError, OSError):
        raise missing("cuda", "PTX needs nvJitLink, NVIDIA's run-time linker") from None
    try:
        for name, text in ("wrapper.ptx", caller), ("source.ptx", ptx.encode() + b"\0"):
            nvjitlink.add_data(handle, nvjitlink.InputType.PTX, text, len(text), name)
        nvjitlink.complete(handle)
        nvjitlink.get_linked_cubin(handle, image := bytearray(nvjitlink.get_linked_cubin_size(handle)))
        return bytes(image)
    except nvjitlink.nvJitLinkError as error:
        nvjitlink.get_error_log(handle, log := bytearray(nvjitlink.get_error_log_size(handle) + 1))
        raise build_error("nvJitLink", log.rstrip(b"\0").decode(errors="replace") or str(error)) from None
    finally:
        nvjitlink.destroy(handle)


def _functions(ptx: str) -> dict[str, str]:
    """The bits of each one's parameters and result."""

    def bits(parameters: str) -> str:
        return ", ".join(re.findall(r"\.[bsuf](\d+)\b", parameters))

    found = _FUNCTION.findall(re.sub(r"//[^\n]*|/\*.*?\*/", " ", ptx, flags=re.DOTALL))
    return {name: f"({bits(parameters)}) -> ({bits(result)})" for result, name, parameters in found}


def _compare(declared: dict[str, str], defined: dict[str, str]) -> None:
    """nvJitLink only prints a mismatch, and goes on."""
    for name, wanted in declared.items():
        if defined.get(name, wanted) != wanted:
            raise build_error(
                "nvJitLink", f"{name} is declared with the bits {wanted}, and defined with {defined[name]}"
            )
