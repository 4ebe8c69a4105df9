import re

import pytest

import fanfold as ff
from fanfold.devices.interpreter import Interpreter
from fanfold.devices.selection import survey

JOB = ff.Job(lambda i: i, ff.sum)


def devices_used(on=None):
    result = JOB.run(range(10), on=on)
    assert result.value == 45
    return list(result.report.shares)


def test_names_objects_and_lists():
    assert (
        devices_used() == devices_used("cpu") == devices_used(ff.cpu(2)) == devices_used(["cpu"]) == ["cpu"]
    )
    assert devices_used("python") == devices_used(ff.python()) == devices_used(["python"]) == ["python"]
    assert devices_used(["cpu", Interpreter()]) == ["cpu", "interpreter"]


def test_the_environment_chooses_unless_the_call_does(monkeypatch):
    monkeypatch.setenv("FANFOLD_ON", "python")
    assert (devices_used(), devices_used("cpu")) == (["python"], ["cpu"])
    monkeypatch.setenv("FANFOLD_ON", "")
    assert devices_used() == ["cpu"]
    monkeypatch.setenv("FANFOLD_ON", "tpu")
    with pytest.raises(ff.DeviceError, match="FANFOLD_ON=tpu: unknown device"):
        devices_used()


@pytest.mark.parametrize(
    ("on", "cause"),
    [
        ("tpu", """unknown device 'tpu'. The devices are "cpu", "cuda","""),
        ("cuda:first", "unknown device"),
        (["cuda", "cuda:0"], "listed twice"),
        (["mpi", "cpu"], "cannot share a job"),
        ([], "lists no device"),
        (["cpu", "python"], "cannot share a job"),
        (["cpu", "cpu"], "listed twice"),
        (4, "on= takes a device"),
        (ff.cpu, "on= takes a device"),
    ],
)
def test_bad_devices(on, cause):
    with pytest.raises(ff.Error, match=cause):
        devices_used(on)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_bad_thread_counts(threads):
    with pytest.raises(ff.Error, match="threads"):
        ff.cpu(threads)


@pytest.mark.parametrize("processes", [0, -1, 1.5, True, "2", 10**6])
def test_bad_process_counts(processes):
    with pytest.raises(ff.Error, match="processes="):
        ff.python(processes)


def test_the_survey_is_true():
    for status in survey():
        if status.usable:
            assert devices_used(status.name) == [status.name]
        else:
            with pytest.raises((ff.DeviceError, ff.MissingExtraError), match=re.escape(status.detail)):
                devices_used(status.name)
