"""Verilog to a shared library. All that designs have in common is compiled once."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fanfold.disk_cache import key_for
from fanfold.errors import DeviceError
from fanfold.tool_cache import cached

_HERE = Path(__file__).parent
_FLAGS = (
    # With C++17, every model would instantiate the special functions of <cmath> again.
    "-std=gnu++14",
    "-faligned-new",
    "-fPIC",
    "-pipe",
    "-w",
    "-fcf-protection=none",
    "-fno-stack-protector",
    "-fno-lifetime-dse",
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
)
_OPTIMIZED = "-O1"
_HASTY = ("-O0", "-flife-post")
# Much of a model's code would only set its variables to zero. It is given zeroed memory instead.
_ZERO_AT_FIRST = re.compile(r"(?m)^( +reg .*) = \d+'d0;$")
_ALLOCATION = "{new Model__Syms("
_ZEROING = re.compile(
    r"(?m)^ *\w+___ctor_var_reset\(this\);$"
    r"|^VL_ATTR_COLD void \w+___ctor_var_reset\(.*\{\n(?s:.*?)\n\}\n(?=\n|//|\Z)"
)
_FUNCTION = r"(?m)^\w+ void (\w+)___{}_sequent__\w+\(.*\{{\n(?s:.*?)\n\}}\n(?=\n|//|\Z)"
_SETTLING, _CLOCKED = (re.compile(_FUNCTION.format(region)) for region in ("stl", "nba"))
_ASSIGNMENT = re.compile(r"(?m)^vlSelf->\w+ = (?!.*__Vtemp).*;\n")


@dataclass(frozen=True)
class Tools:
    verilator: str
    version: str
    root: Path
    compiler: str

    def compile(self, *arguments: str | Path, folder: Path) -> None:
        includes = (f"-I{self.root / 'include'}", f"-I{self.root / 'include' / 'vltstd'}", f"-I{_HERE}")
        _run(self.compiler, *_FLAGS, *includes, *arguments, folder=folder)


def find_tools() -> Tools:
    """Raises DeviceError, with the command that installs what is missing."""
    return _find_tools(os.environ.get("PATH", os.defpath))


@functools.cache
def _find_tools(path: str) -> Tools:
    script, compiler = shutil.which("verilator", path=path), shutil.which("g++", path=path)
    if script is None or compiler is None:
        missing = "g++" if script else "Verilator"
        raise DeviceError(f"simulating an FPGA needs {missing}: sudo apt install verilator g++")
    # The script is a Perl wrapper, which takes longer to start than a small design does to convert.
    program = shutil.which("verilator_bin", path=str(Path(script).parent)) or script
    root = Path(_run(program, "--getenv", "VERILATOR_ROOT").strip())
    if not (root / "include").is_dir():
        program, root = script, Path(_run(script, "--getenv", "VERILATOR_ROOT").strip())
    version = _run(program, "--version").split()[1]
    if not re.match(r"[5-9]\.", version):
        raise DeviceError(f"simulating an FPGA needs Verilator 5, not {version}: sudo apt install verilator")
    return Tools(program, version, root, compiler)


def compile_model(
    verilog: str, top: str, glue: str, *, optimize: bool = False, starts_in_reset: bool = False
) -> ctypes.CDLL:
    """The module `top` as the C++ class `Model`, with the `extern "C"` functions that `glue` defines.

    If it `starts_in_reset` for some cycles, its logic need not have settled before the first of them.
    """
    tools = find_tools()
    runtime = _runtime(tools)

    def make(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        (work / "design.v").write_text(_ZERO_AT_FIRST.sub(r"\1;", verilog), encoding="utf-8")
        _run(
            *(tools.verilator, "--cc", "design.v", "--top-module", top, "--prefix", "Model", "--Mdir", "."),
            *("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-UNOPTFLAT", "--no-timing", "--no-decoration"),
            *("--x-assign", "0", "--x-initial", "0", "--output-split", "0", "--unroll-count", "1"),
            *(() if optimize else _HASTY),
            folder=work,
        )
        parts = "".join(source.read_text() for source in sorted(work.glob("Model*.cpp")))
        if _ALLOCATION in parts:
            parts = _ZEROING.sub("", parts).replace(_ALLOCATION, "{new (Zeroed()) Model__Syms(")
        if starts_in_reset:
            parts = _unsettled(parts)
        (work / "whole.cxx").write_text(f'#include "common.h"\n{parts}{glue}', encoding="utf-8")
        level = _OPTIMIZED if optimize else "-O0"
        tools.compile(
            *(level, f"-I{_header(tools, level)}", "-shared", "whole.cxx", runtime / "runtime.so"),
            *("-nodefaultlibs", "-s", "-o", folder / "model.so"),
            folder=work,
        )
        shutil.rmtree(work)

    key = key_for(runtime.name, verilog, top, glue, str(optimize), str(starts_in_reset))
    return ctypes.CDLL(str(cached("fpga/models", key, make) / "model.so"))


def _unsettled(source: str) -> str:
    """Without the start-up's copy of the logic that each clock edge computes again."""
    clocked = {(each[1], line) for each in _CLOCKED.finditer(source) for line in _ASSIGNMENT.findall(each[0])}

    def shortened(function: re.Match[str]) -> str:
        return _ASSIGNMENT.sub(lambda line: "" if (function[1], line[0]) in clocked else line[0], function[0])

    return _SETTLING.sub(shortened, source)


def runtime_library() -> ctypes.CDLL:
    """Verilator's run-time library, and the functions of bench.cpp."""
    return ctypes.CDLL(str(_runtime(find_tools()) / "runtime.so"))


def _runtime(tools: Tools) -> Path:
    key = key_for(repr(tools), _own_sources())
    name = f"fanfold-runtime-{key}.so"

    def make(folder: Path) -> None:
        whole = '#include "verilated.cpp"\n#include "verilated_threads.cpp"\n'
        (folder / "verilator.cxx").write_text(whole)
        with ThreadPoolExecutor() as pool:
            jobs = [("-O0", "verilator.cxx"), ("-O1", str(_HERE / "bench.cpp"))]
            list(pool.map(lambda job: tools.compile("-c", *job, folder=folder), jobs))
        # Models find it by its name among what is loaded, so the cache may move.
        linking = ("-shared", "-pthread", f"-Wl,-soname,{name}", "verilator.o", "bench.o", "-latomic")
        tools.compile(*linking, "-o", "runtime.so", folder=folder)

    folder = cached("fpga/runtime", key, make)
    ctypes.CDLL(str(folder / "runtime.so"))
    return folder


def _header(tools: Tools, level: str) -> Path:
    def make(folder: Path) -> None:
        (folder / "common.h").write_text('#include "verilated.h"\n#include "bench.h"\n')
        tools.compile(level, "-x", "c++-header", "common.h", folder=folder)

    return cached("fpga/runtime", key_for(repr(tools), _own_sources(), level), make)


@functools.cache
def _own_sources() -> str:
    return key_for(*((_HERE / name).read_text() for name in ("bench.h", "bench.cpp", "verilator.py")))


def _run(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise DeviceError(f"{Path(command[0]).name} failed:\n{done.stderr.strip()[:2000]}")
    return done.stdout
