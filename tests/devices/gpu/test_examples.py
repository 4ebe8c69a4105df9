import pytest
from bits import assert_same_bits
from small_examples import NAMES, run_example

from fanfold.running import Run

pytestmark = pytest.mark.suite("opencl", "gpu")


@pytest.mark.parametrize("name", NAMES)
def test_each_job_of_an_example_gives_the_cpus_bits(name, compiled, monkeypatch):
    def values_on(device):
        values = []
        with monkeypatch.context() as patch:
            patch.setenv("FANFOLD_ON", device)
            patch.setattr("fanfold.job.choice_of", lambda _: None)  # so that every job is a Run
            patch.setattr(
                Run, "to_end", lambda run, to_end=Run.to_end: values.append(to_end(run)) or values[-1]
            )
            run_example(name)
        return values

    expected = values_on("cpu")
    assert expected
    assert_same_bits(values_on(getattr(compiled, "name", compiled)), expected)
