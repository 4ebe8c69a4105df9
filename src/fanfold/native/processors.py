"""The processors that code is compiled for, and telling this one from others without asking LLVM."""

from __future__ import annotations

import os
from collections.abc import Hashable
from typing import Protocol

from fanfold.structs import dataclass

# The lines of /proc/cpuinfo that say what a processor is, on x86-64 and then on AArch64.
_TRAITS = {
    *("vendor_id", "cpu family", "model", "model name", "stepping", "flags"),
    *("Features", "CPU implementer", "CPU variant", "CPU part"),
}


class Target(Hashable, Protocol):
    """A processor to compile for."""

    @property
    def architecture(self) -> str: ...

    @property
    def cpu(self) -> str: ...

    @property
    def features(self) -> str: ...


@dataclass(frozen=True)
class Host:
    triple: str
    architecture: str
    cpu: str
    features: str
    enabled: frozenset[str]
    compiler: str  # the versions of llvmlite and LLVM

    @property
    def code_name(self) -> str:
        """Equal where the same source gives the same code."""
        return " ".join([self.triple, self.cpu, self.features, self.compiler])


def identity() -> str | None:
    """Equal for processes in which LLVM would describe the same host. None if that cannot be told."""
    import llvmlite

    try:
        # An emulator leaves /proc as it is, but NumPy asks the processor itself.
        from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

        installed = os.stat(llvmlite.__file__).st_ctime_ns
        with open("/proc/cpuinfo", "rb") as file:
            first = file.read(8192).partition(b"\n\n")[0].decode(errors="replace")
    except (ImportError, OSError):
        return None
    traits = [line for line in first.splitlines() if line.partition(":")[0].strip() in _TRAITS]
    return repr((traits, __cpu_features__, llvmlite.__version__, installed)) if traits else None
