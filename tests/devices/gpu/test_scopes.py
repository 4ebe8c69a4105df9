"""On AMD's and Intel's GPUs `mem_fence` reaches only the group, so kernels are built with later atomics."""

from types import SimpleNamespace

import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.gpu.program import GpuProgram
from fanfold.devices.gpu.runtime.context import Context

pytestmark = pytest.mark.suite("opencl")

SCOPED = ("__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device")
AMD, INTEL, NVIDIA = 0x1002, 0x8086, 0x10DE


@pytest.fixture
def opencl():
    from fanfold.devices.gpu.drivers import opencl

    return opencl


@pytest.mark.parametrize(
    ("vendor", "version", "features", "options"),
    [
        (AMD, "2.0", (), "-w -cl-std=CL2.0 -DDEVICE_SCOPE"),
        (INTEL, "1.2", SCOPED, "-w -cl-std=CL3.0 -DDEVICE_SCOPE"),
        (INTEL, "1.2", SCOPED[:1], "-w"),
        (NVIDIA, "1.2", (), "-w"),
    ],
)
def test_each_gpu_gets_the_standard_that_has_them(opencl, vendor, version, features, options):
    device = SimpleNamespace(
        type=opencl.cl.device_type.GPU,
        vendor_id=vendor,
        single_fp_config=0,
        opencl_c_version=f"OpenCL C {version} ",
        opencl_c_features=[SimpleNamespace(name=name) for name in features],
    )
    assert opencl._build_options(device) == options


def test_rows_and_keys_pass_between_groups(opencl, monkeypatch):
    monkeypatch.setattr(opencl, "_orders_without_scopes", lambda device: False)
    context = Context(opencl.Driver(0))
    assert "DEVICE_SCOPE" in context.driver.options
    device = SimpleNamespace(name="opencl:0", load=lambda plan: GpuProgram(plan, context))
    either = ff.reducer(lambda a, b: a ^ b, 0)
    total = ff.mapreduce(lambda i: i, either, range(30_001), on=device)
    by_key = ff.mapreduce(lambda i: ((i % 5, i % 3), i), ff.by_key(either), range(30_001), on=device)
    numbers = np.arange(30_001)
    assert total == np.bitwise_xor.reduce(numbers)
    assert dict(by_key) == {(i % 5, i % 3): np.bitwise_xor.reduce(numbers[i::15]) for i in range(15)}
