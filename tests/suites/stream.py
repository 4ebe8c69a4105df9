"""Streams against a real Redis, librdkafka's mock cluster and Chromium."""

import pytest
from servers import Redis


def devices():
    return {"cpu": lambda: "cpu"}


@pytest.fixture
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()
