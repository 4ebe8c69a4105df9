"""Servers that tests start for themselves, on loopback."""

import socket
import subprocess

from live import until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Redis:
    """It writes each command to disk before it answers, so it can be killed at any moment."""

    def __init__(self, folder):
        import redis

        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        self.start()

    def start(self):
        settings = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "save": ""}
        settings |= {"appendonly": "yes", "appendfsync": "always"}
        options = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        import redis

        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
