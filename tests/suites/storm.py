"""Topologies on Apache Storm, in its LocalCluster and on its real daemons, against a real Redis."""

import os
from pathlib import Path

import pytest

from fanfold import disk_cache
from suites.stream import redis  # noqa: F401

_ADAPTERS = Path(disk_cache.folder_for("storm"))  # before the tests are given a cache of their own


@pytest.fixture(scope="session", autouse=True)
def shared_adapter(private_environment):
    _ADAPTERS.mkdir(parents=True, exist_ok=True)
    Path(os.environ["FANFOLD_CACHE"], "storm").symlink_to(_ADAPTERS.absolute())
