"""The CUDA driver against the stand-in, and the stand-in against code that breaks CUDA's rules."""

import gc
import signal
import threading

import cuda_stand_in
import numpy as np
import pytest

import fanfold as ff
from fanfold.devices.gpu import Gpu, cuda_devices
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.protocol import CancelFlag, Span
from fanfold.devices.selection import survey

pytestmark = pytest.mark.suite("cuda")

NUMBERS = np.arange(1 << 16) ** 2  # 512 KiB


def same(x):
    return x


def total(on="cuda", numbers=NUMBERS):
    return ff.mapreduce(same, ff.sum, numbers, on=on)


@pytest.fixture
def context():
    """It has no spare memory."""
    gc.collect()
    context = Gpu("cuda").open()
    context._reclaim()
    context.memory._device.trim(0), context.memory._pinned.trim(0)
    return context


def test_the_devices_are_listed():
    assert [device.name for device in cuda_devices()] == ["cuda:0", "cuda:1"]
    rows = {status.name: status for status in survey()}
    assert (rows["cuda:1"].usable, rows["cuda:1"].detail) == (True, "Stand-in sm_75, 2 units, 0.2 GiB")
    assert not rows["cuda:2"].usable
    with pytest.raises(ff.DeviceError, match="cuda:2 cannot be used: it is sm_52, and NVRTC needs sm_75"):
        total("cuda:2")


def test_each_of_two_gpus_is_sent_only_its_share():
    def sent():
        return np.array([cuda_stand_in.count(f"bytes to {index}") for index in range(2)])

    for index, span in enumerate([Span(0, 1000), Span(50_000, 53_000)]):
        before = sent()
        accumulator = Gpu("cuda", index).load(plan_of(NUMBERS)).open(CancelFlag(0))
        accumulator.feed(span)
        assert (sent() - before)[index] // 1000 == 8 * (span.stop - span.start) // 1000


def plan_of(numbers):
    plans = []

    class Spy(Interpreter):
        def load(self, plan):
            plans.append(plan)
            return super().load(plan)

    ff.Job(same, ff.sum).explain(numbers, on=Spy())
    return plans[0]


def test_a_thread_keeps_its_own_context(context):
    from cuda.bindings import driver

    _, theirs = driver.cuDevicePrimaryCtxRetain(1)
    driver.cuCtxPushCurrent(theirs)
    assert total() == NUMBERS.sum()
    assert int(driver.cuCtxPopCurrent()[1]) == int(theirs)
    assert int(driver.cuCtxGetCurrent()[1]) == 0


def test_commands_that_run_at_once_give_the_same_value(context, monkeypatch):
    monkeypatch.setenv("FANFOLD_GPU_MEMORY", "512K")
    cuda_stand_in.run_eagerly()
    assert total() == NUMBERS.sum()


def test_a_chunk_is_sent_while_the_one_before_runs(context, monkeypatch):
    monkeypatch.setattr("fanfold.devices.gpu.runtime.arguments.CHUNK_BYTES", 1 << 16)
    launch, upload = context.driver.launch, context.driver.upload
    uploads, launches, changed = [], [], threading.Condition()

    def counted_upload(stream, target, offset, pinned):
        upload(stream, target, offset, pinned)
        with changed:
            uploads.extend([pinned.size] * (pinned.size > 1000))
            changed.notify_all()

    def held_launch(*arguments):
        with changed:
            launches.append(changed.wait_for(lambda: len(uploads) > 1, 30))
        launch(*arguments)

    monkeypatch.setattr(context.driver, "upload", counted_upload)
    monkeypatch.setattr(context.driver, "launch", held_launch)
    Gpu("cuda").load(plan_of(NUMBERS)).open(CancelFlag(0)).feed(Span(0, 30_000))
    assert launches and all(launches)


def test_chunks_shrink_to_the_memory_that_other_programs_leave(context):
    cuda_stand_in.leave_free(200_000)
    assert total() == NUMBERS.sum()
    assert total(numbers=ff.const(NUMBERS)) == NUMBERS.sum()


def test_a_full_device_says_so(context):
    cuda_stand_in.leave_free(0)
    with pytest.raises(ff.DeviceError, match=r'cuda:0 has too little memory.*other programs.*on="cpu"'):
        total()


CALLS = [
    "cuCtxPushCurrent", "cuMemAlloc", "cuMemHostAlloc", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync",
    "cuLaunchKernel", "cuEventCreate", "cuEventRecord", "cuEventQuery", "cuStreamWaitEvent",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_any_call_may_fail_and_the_next_job_runs(call, context):
    cuda_stand_in.fail(call, "UNKNOWN")
    with pytest.raises(ff.DeviceError, match=f"cuda:0: {call} failed with CUDA_ERROR_UNKNOWN. Restart"):
        total()
    assert total() == NUMBERS.sum()


def test_a_module_that_does_not_load(context):
    cuda_stand_in.fail("cuModuleLoadData", "UNSUPPORTED_PTX_VERSION")
    with pytest.raises(ff.DeviceError, match="Update the NVIDIA driver"):
        context.build(KERNELS, ["store"])


def test_a_gpu_that_dies_in_mid_job_leaves_its_spans_to_another(monkeypatch):
    monkeypatch.setenv("FANFOLD_GPU_MEMORY", "512K")
    assert total("cuda:0") == total("cuda:1")
    cuda_stand_in.fail("kernel", "ILLEGAL_ADDRESS", after=3)
    with pytest.warns(Warning, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        assert total(["cuda:0", "cuda:1"]) == NUMBERS.sum()
    with pytest.raises(ff.DeviceError, match=r"ILLEGAL_ADDRESS\. Restart Python"):
        total("cuda:0"), total("cuda:1")


def test_ctrl_c_reaches_a_running_kernel(context, monkeypatch):
    def forever(x):
        while x >= 0:
            x = (x * 5 + 1) % 1024
        return x

    launch, main = context.driver.launch, threading.main_thread().ident
    timer = threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT))

    def launch_and_interrupt(*arguments):
        launch(*arguments)
        monkeypatch.setattr(context.driver, "launch", launch)
        timer.start()

    monkeypatch.setattr("fanfold.devices.gpu.feeding._FIRST_PATIENCE", (1 << 32) - 1)
    monkeypatch.setattr(context.driver, "launch", launch_and_interrupt)
    streams, stream = [], context.stream
    monkeypatch.setattr(context, "stream", lambda *flag: streams.append(stream(*flag)) or streams[-1])
    with pytest.raises(KeyboardInterrupt):
        ff.mapreduce(forever, ff.sum, range(1), on="cuda")
    ended = stream()
    ended.follow(streams[0].record())
    ended.finish()
    assert total() == NUMBERS.sum()


def test_a_newer_gpu_gets_ptx_and_images_are_cached(monkeypatch):
    from fanfold.devices.gpu.drivers import nvrtc

    image = nvrtc.image_of(KERNELS, nvrtc.architectures()[-1] + 5)
    assert f".target sm_{nvrtc.architectures()[-1]}".encode() in image and image.endswith(b"\0")
    monkeypatch.delattr(nvrtc, "compile_source")
    assert nvrtc.image_of(KERNELS, nvrtc.architectures()[-1] + 5) == image


# The stand-in is only as good as what it refuses.

KERNELS = """
extern "C" __global__ void store(char *out, int offset) { *(int *)(out + offset) = 7; }
extern "C" __global__ void split_barrier(char *out, int lanes) { if (threadIdx.x < lanes) __syncthreads(); }
extern "C" __global__ void split_shuffle(char *out, int lanes) {
    if (threadIdx.x < lanes) __shfl_sync(0xffffffffu, 1, 0);
    __syncthreads();
}
"""


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("store", "misaligned"), ("split_barrier", "same __syncthreads"), ("split_shuffle", "never called it")],
)
def test_the_stand_in_catches_a_wrong_kernel(entry, cause, context):
    stream = context.stream()
    stream.launch(context.build(KERNELS, [entry])[entry], 1, 32, [context.allocate(8), np.int32(2)])
    with pytest.raises(ff.DeviceError, match="LAUNCH_FAILED"):
        stream.finish()
    assert cause in cuda_stand_in.reset()[0]


def test_the_stand_in_catches_wrong_calls(context):
    driver, stream, other = context.driver, context.stream(), Gpu("cuda", 1).open()
    store, buffer, pinned = context.build(KERNELS, ["store"])["store"], driver.allocate(8), driver.pin(8)
    driver.upload(stream.handle, buffer, 0, pinned.data)
    mistakes = {
        "PINNED_MEMORY": lambda: driver.upload(stream.handle, buffer, 0, np.zeros(8, np.uint8)),
        "DEVICE_MEMORY": lambda: driver.upload(stream.handle, buffer, 1, pinned.data),
        "is_in_use": lambda: driver.free(buffer),
        "stream->context == context": lambda: other.driver.record(stream.handle),
        "uses.back": lambda: stream.launch(store, 1, 1, [other.nothing, np.int32(0)]),
    }
    for rule, mistake in mistakes.items():
        with pytest.raises(ff.DeviceError):
            mistake()
        assert rule in cuda_stand_in.reset()[0]
    with pytest.raises(AssertionError):
        stream.launch(store, 1, 1, [context.nothing, np.int64(0)])
    pinned.data[0] += 1
    stream.finish()
    assert "the source changed" in cuda_stand_in.reset()[0]


def test_the_stand_in_shows_a_missing_wait(context):
    writer, reader, buffer = context.stream(), context.stream(), context.allocate(8)
    writer.write(buffer, np.array([123456789]))
    assert reader.read(buffer, np.int64) != 123456789
    reader.follow(writer.record())
    assert reader.read(buffer, np.int64) == 123456789
