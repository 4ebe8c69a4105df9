import pytest
from bits import assert_same_bits
from small_examples import NAMES, run_example

from fanfold import Job

pytestmark = pytest.mark.suite("opencl", "gpu")


@pytest.mark.parametrize("name", NAMES)
def test_each_job_of_an_example_gives_the_cpus_bits(name, compiled, monkeypatch):
    def values_on(device):
        values = []
        with monkeypatch.context() as patch:
            patch.setenv("FANFOLD_ON", device)
            patch.setattr(Job, "_value", lambda *call, of=Job._value: values.append(of(*call)) or values[-1])
            run_example(name)
        return values

    expected = values_on("cpu")
    assert expected
    assert_same_bits(values_on(getattr(compiled, "name", compiled)), expected)
