"""The source that a plan becomes on a GPU that need not be here."""

from fanfold.devices.gpu.codegen.skeleton import write_source
from fanfold.devices.gpu.drivers.protocol import Capabilities
from fanfold.devices.gpu.kernels import blueprint_for

H100 = Capabilities(
    kind="cuda",
    model="H100",
    is_gpu=True,
    units=132,
    max_threads=1024,
    shared_bytes=48 << 10,
    memory_bytes=80 << 30,
    max_buffer_bytes=80 << 30,
    parameter_bytes=4096,
    architecture=90,
)


def source_of(plan, capabilities=H100):
    return write_source(blueprint_for(plan, capabilities)).text
