"""Machines that lack a driver, a device or an extra."""

import multiprocessing

import pytest
from scripts import output_of

import fanfold as ff
from fanfold.extras import install_command

ATTEMPT = """
def attempt(on):
    try:
        print(ff.mapreduce(abs, ff.sum, range(5), on=on))
    except ff.Error as error:
        print(type(error).__name__, error)
"""


def test_cpu_jobs_load_no_gpu_library():
    script = """
    import sys
    ff.mapreduce(abs, ff.sum, range(5)), ff.cuda(), ff.opencl(1)
    print([name for name in sys.modules if name.startswith(("pyopencl", "cuda.bindings"))])
    """
    assert output_of(script) == "[]"


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['pyopencl'] = sys.modules['cuda.bindings'] = None\n"
    assert output_of(script + ATTEMPT + "attempt('cuda'); attempt('opencl')").splitlines() == [
        f"MissingExtraError CUDA needs cuda-bindings: {install_command('cuda')}",
        f"MissingExtraError OpenCL needs pyopencl: {install_command('opencl')}",
    ]


@pytest.mark.parametrize(
    ("index", "error"), [(-1, ff.InputError), ("0", ff.ArgumentError), (True, ff.ArgumentError)]
)
def test_a_bad_index(index, error):
    with pytest.raises(error, match="a GPU's index must be"):
        ff.cuda(index)


@pytest.mark.suite("opencl")
def test_no_opencl_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert output_of(ATTEMPT + "attempt('opencl')").startswith(
        "DeviceError no OpenCL driver is installed. Install"
    )


@pytest.mark.suite("cuda")
def test_no_cuda_driver():
    script = "from fanfold.devices.gpu import cuda_devices; print(cuda_devices()); attempt('cuda')"
    assert output_of(ATTEMPT + script).splitlines() == [
        "()",
        'DeviceError no NVIDIA driver is installed. Install one, or use on="cpu".',
    ]


@pytest.mark.suite("cuda")
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("STAND_IN_DEVICES=0", "There is no CUDA GPU, or CUDA_VISIBLE_DEVICES hides it"),
        ("STAND_IN_VERSION=11080", "supports CUDA 11, and NVRTC needs 13. Update the NVIDIA driver"),
        ("STAND_IN_MODE=2", "cuda:0 cannot be used: its compute mode is prohibited"),
    ],
)
def test_a_cuda_driver_that_cannot_be_used(setting, cause, monkeypatch, request):
    monkeypatch.setenv(*setting.split("="))
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath / "tests"))
    script = (
        "import cuda_stand_in; cuda_stand_in.install(); print(ff.devices.gpu.cuda_devices()); attempt('cuda')"
    )
    found, message = output_of(ATTEMPT + script).splitlines()
    assert found == "()"
    assert message.startswith("DeviceError") and cause in message


@pytest.mark.suite("opencl", "cuda", "gpu")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_to_spawn(on):
    def child(connection):
        try:
            connection.send(ff.mapreduce(abs, ff.sum, range(5), on=on))
        except ff.DeviceError as error:
            connection.send((str(error), ff.mapreduce(abs, ff.sum, range(5), on="cpu")))

    assert ff.mapreduce(abs, ff.sum, range(5), on=on) == 10
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=(theirs,), daemon=True)
    process.start()
    assert ours.poll(60)
    message, value = ours.recv()
    process.join()
    assert 'get_context("spawn")' in message and value == 10
    assert ff.mapreduce(abs, ff.sum, range(5), on=on) == 10
