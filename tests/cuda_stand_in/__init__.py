"""A libcuda that needs no GPU, under the real cuda-bindings and the real NVRTC.

It has three devices: sm_90, sm_75, and one too old to use. Each source that NVRTC compiles is also compiled
for the host under shim.h, and that is what a launch runs.
"""

import atexit
import ctypes
import functools
import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

_HERE = Path(__file__).parent
_FOLDER = "STAND_IN_FOLDER"  # passed on to workers and subprocesses, so that they build nothing twice
_COMPILE = ["g++", "-std=c++17", "-Og", "-shared", "-fPIC", "-w", f"-I{_HERE}"]
_EXACT = ["-ffp-contract=off", "-fno-strict-aliasing", "-fsanitize=alignment", "-nostdlib"]


def _compile(target, *arguments, source=None):
    if not target.exists():
        draft = target.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        done = subprocess.run(
            [*_COMPILE, *arguments, "-o", draft], input=source, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        draft.replace(target)
    return target


@functools.cache
def library():
    """Once this is loaded, it is what any search for libcuda.so.1 finds."""
    if _FOLDER not in os.environ:
        os.environ[_FOLDER] = tempfile.mkdtemp(prefix="cuda-stand-in")
        owner, folder = os.getpid(), os.environ[_FOLDER]
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder))
    header = next(file for file in importlib.metadata.files("nvidia-cuda-runtime") if file.name == "cuda.h")
    sources = _HERE / "driver.cpp", _HERE / "threads.cpp"
    options = f"-I{header.locate().parent}", "-Wl,-soname,libcuda.so.1", "-pthread", "-O1"
    loaded = ctypes.CDLL(
        _compile(Path(os.environ[_FOLDER], "libcuda.so.1"), *sources, *options), os.RTLD_GLOBAL
    )
    loaded.stand_in_reset.restype = ctypes.c_char_p
    loaded.stand_in_count.restype = ctypes.c_longlong
    return loaded


def _for_host(source):
    bound = "THREADS" if "#define THREADS" in source else "1024"
    entries = "".join(
        f'extern "C" const stand_in::Entry {name}_entry = stand_in::EntryOf<{name}>::entry({bound});\n'
        for name in re.findall(r"(?:KERNEL|__global__) void (\w+)", source)
    )
    text = f'#include "shim.h"\n{source}\n{entries}'
    target = Path(os.environ[_FOLDER], hashlib.sha256(text.encode()).hexdigest() + ".so")
    return _compile(target, *_EXACT, "-fno-gnu-unique", "-xc++", "-", "-lm", source=text)


@functools.cache
def install():
    loaded = library()
    from fanfold.devices.gpu.drivers import cuda, nvrtc

    nvrtc.OPTIONS += ("--Ofast-compile=max",)  # its code is never run
    image_of, launch = nvrtc.image_of, cuda.Driver.launch

    def image_with_twin(source, architecture):
        image = image_of(source, architecture)
        loaded.stand_in_add_image(image, ctypes.c_size_t(len(image)), architecture, bytes(_for_host(source)))
        return image

    def checked_launch(driver, stream, function, groups, threads, parameters):
        # cuLaunchKernel is not told the sizes, and would read past a value that is too short.
        sizes = [len(cuda._bytes_of(each)) for each in parameters]
        declared = [cuda.cu.cuFuncGetParamInfo(function.handle.handle, i)[2] for i in range(len(sizes) + 1)]
        assert declared == [*sizes, None], f"the kernel takes {declared[:-1]} bytes, and was given {sizes}"
        launch(driver, stream, function, groups, threads, parameters)

    nvrtc.image_of, cuda.Driver.launch = image_with_twin, checked_launch


def link_with(twin, monkeypatch):
    """PTX is linked for real, but what runs in its place is this C++."""
    from fanfold.devices.gpu.drivers import linking

    link = linking.linked

    def linked_with_twin(source, ptx, architecture):
        image = link(source, ptx, architecture)
        path = bytes(_for_host(f"{twin}\n{source}"))
        library().stand_in_add_image(image, ctypes.c_size_t(len(image)), architecture, path)
        return image

    monkeypatch.setattr(linking, "linked", linked_with_twin)


def fail(call, error, after=0):
    """Make a later call fail, once. A "kernel" fails as it runs, and takes its device with it."""
    from cuda.bindings.driver import CUresult

    library().stand_in_fail(
        call.encode(), ctypes.c_long(after), int(getattr(CUresult, f"CUDA_ERROR_{error}"))
    )


def leave_free(size, device=0):
    """As if other programs had taken all the rest."""
    library().stand_in_leave_free(device, ctypes.c_size_t(size))


def run_eagerly():
    library().stand_in_run_eagerly()


def count(name):
    """Calls of a function so far, or "bytes to 0", uploaded to that device."""
    return library().stand_in_count(name.encode())


def reset():
    """Undo the above, and give the breaches of the driver API's rules since the last reset."""
    return library().stand_in_reset().decode().splitlines()
