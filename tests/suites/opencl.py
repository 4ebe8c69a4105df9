"""The first OpenCL device: PoCL in CI, or a real GPU."""

import hashlib
import os
import re
from pathlib import Path

import pytest
from borrowing import borrows, lend  # noqa: F401
from gpu_code import source_of

import fanfold as ff
from fanfold.devices.gpu import Gpu

_POCL_HEADER = Path("/usr/share/pocl/include/opencl-c.h")
_SCALAR = r"(?:volatile __(?:global|local) )?(?:u?int|u?long|float|double|cl_mem_fence_flags)\b[ *\w]*"
_DECLARATION = re.compile(rf"^\w+ (?:__\w+ )+(\w+)\({_SCALAR}(?:, {_SCALAR})*\);$", re.MULTILINE)
_ATTRIBUTES = {"__ovld": "overloadable", "__cnfn": "const", "__conv": "convergent", "__purefn": "pure"}


def _is_hurried():
    """Optimising these tests' many kernels doubles their time. The others' are always optimised."""
    many = re.match(r"tests/(corpus|inputs|library)/", os.environ.get("PYTEST_CURRENT_TEST", ""))
    return bool(many) and not os.environ.get("OPTIMIZE_ALL")


def devices():
    return {"opencl": ff.opencl}


@pytest.fixture(scope="session", autouse=True)
def quick_builds(tmp_path_factory):
    """PoCL spends 0.15 s of each build on 20,000 declarations. Give it only those that the source names."""
    from fanfold.devices.gpu.drivers import opencl

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
        patch.setenv("POCL_WORK_GROUP_METHOD", "loops")  # its vectoriser takes longer than these tests run
        if _POCL_HEADER.exists() and opencl.list_devices()[0].model.startswith("pthread"):
            declarations = [(found[1], found[0]) for found in _DECLARATION.finditer(_POCL_HEADER.read_text())]
            macros = [f"#define {name} __attribute__(({meaning}))" for name, meaning in _ATTRIBUTES.items()]
            build = opencl.Driver.build

            def build_quickly(driver, source, entries):
                words = set(re.findall(r"\w+", source))
                header = [*macros, *(line for name, line in declarations if name in words), "#line 1\n"]
                if "-cl-std" in driver.options:  # whose atomics are not among those declarations
                    header = ["#undef _OPENCL_H_", f'#include "{_POCL_HEADER}"\n']
                with pytest.MonkeyPatch.context() as flags:
                    flags.setenv(
                        "POCL_EXTRA_BUILD_FLAGS", "-D_OPENCL_H_" + " -cl-opt-disable" * _is_hurried()
                    )
                    return build(driver, "\n".join(header) + source, entries)

            patch.setattr(opencl.Driver, "build", build_quickly)
        yield


@pytest.fixture(autouse=True)
def corpus_as_cuda(request, monkeypatch):
    """If CUDA_SOURCES names a folder, the corpus's kernels are left there for the NVRTC suite."""
    if (folder := os.environ.get("CUDA_SOURCES")) and request.path.parent.name == "corpus":
        load = Gpu.load

        def save_and_load(gpu, plan):
            source = source_of(plan)
            Path(folder, f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.cu").write_text(source)
            return load(gpu, plan)

        monkeypatch.setattr(Gpu, "load", save_and_load)
