"""Oclgrind, an OpenCL simulator. A test fails if it reports a data race, a stray access or a bad barrier."""

import os
import tempfile
import zlib
from pathlib import Path

import pytest

GROUP_SIZES = (2, 8, 32, 64)
_LIBRARY = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


class Reports:
    def __init__(self, log):
        self._log, self._seen = log, 0

    def take(self):
        """What has been reported since the last call."""
        text = self._log.read_text() if self._log.exists() else ""
        new, self._seen = text[self._seen :], len(text)
        return new.strip()


def devices():
    return {"oclgrind": _device}


def _device():
    """Each test has a size of group that depends on its name."""
    from fanfold.devices.gpu.device import Gpu

    name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
    device = Gpu("opencl", 0, GROUP_SIZES[zlib.crc32(name.encode()) % len(GROUP_SIZES)])
    assert "Oclgrind" in device.open().capabilities.model
    return device


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    Path(folder.name, "oclgrind.icd").write_text(_LIBRARY)
    os.environ.update(
        OCL_ICD_VENDORS=folder.name,
        OCLGRIND_LOG=f"{folder.name}/log",
        OCLGRIND_DATA_RACES="1",
        OCLGRIND_CHECK_API="1",
        OCLGRIND_COMPUTE_UNITS="3",
        OCLGRIND_NUM_THREADS="1",
        # It cannot run all that its own optimiser writes. For CHECK_RACES, see codegen/dialects.py.
        OCLGRIND_BUILD_OPTIONS="-cl-opt-disable -DCHECK_RACES",
    )


@pytest.fixture(scope="session")
def reports():
    return Reports(Path(os.environ["OCLGRIND_LOG"]))


@pytest.fixture(autouse=True)
def nothing_reported(reports):
    yield
    reported = reports.take()
    assert not reported, reported[:2000]
