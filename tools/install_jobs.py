"""A job for each extra. check_install.py runs one, by name, in an environment that has that extra alone."""

import math
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import fanfold as ff

VALUES = np.random.default_rng(1).standard_normal(10_000)


def check_squares(on):
    assert ff.mapreduce(lambda x: x * x, ff.sum, VALUES, on=on) == math.fsum(VALUES * VALUES)


def error_of(action, *arguments):
    try:
        action(*arguments)
    except ff.Error as error:
        return error
    return None


def none():
    assert not any(map(shutil.which, ("cc", "gcc", "clang", "ld")))
    for command in ("demo", "devices"):
        subprocess.run(["fanfold", command], check=True)
    errors = [error_of(check_squares, on) for on in ("cuda", "opencl", "mpi", "fpga")]
    for error in [*errors, error_of(tables)]:
        assert isinstance(error, ff.MissingExtraError) and "pip install" in str(error), error


def tables():
    Path("sales.csv").write_text("city,price\nLima,1.5\nOslo,2\nLima,3\n")
    totals = ff.mapreduce(lambda row: (row.city, row.price), ff.by_key(ff.sum), ff.table("sales.csv"))
    assert dict(totals) == {"Lima": 4.5, "Oslo": 2.0} and totals.to_arrow().num_rows == 2


def zstd():
    if sys.version_info >= (3, 14):
        from compression.zstd import compress
    else:
        from zstandard import compress
    Path("lines.zst").write_bytes(compress(b"a\nbcd\n" * 1000))
    assert ff.mapreduce(len, ff.sum, ff.lines("lines.zst")) == 4000


def plots():
    ff.mapreduce(abs, ff.histogram(20, (0, 4)), VALUES).plot().figure.savefig("chart.png")
    assert Path("chart.png").read_bytes().startswith(b"\x89PNG")


def cuda():
    """With no GPU, the error must say so, and the job's kernel must still pass NVRTC."""
    if (error := error_of(check_squares, "cuda")) is None:
        return
    assert isinstance(error, ff.DeviceError) and "driver" in str(error), error
    from fanfold.devices.cpu import Cpu
    from fanfold.devices.gpu.codegen.skeleton import write_source
    from fanfold.devices.gpu.drivers import nvrtc
    from fanfold.devices.gpu.drivers.protocol import Capabilities
    from fanfold.devices.gpu.kernels import blueprint_for

    gpu = Capabilities("cuda", "H100", True, 132, 1024, 48 << 10, 80 << 30, 80 << 30, 4096, architecture=90)
    sources = []

    class Noting(Cpu):
        def load(self, plan):
            sources.append(write_source(blueprint_for(plan, gpu)).text)
            return super().load(plan)

    check_squares(Noting())
    assert nvrtc.compile_source(sources[0], gpu.architecture).cubin


def opencl():
    check_squares("opencl")


def mpi():
    check_squares(ff.mpi(2))


def fpga():
    assert ff.mapreduce(lambda i: i ^ 5, ff.sum, range(100), on="fpga") == sum(i ^ 5 for i in range(100))


def stream():
    """Numbers go through a Redis list and a Kafka topic. Both servers are its own, on loopback."""
    import confluent_kafka
    import redis

    from fanfold import stream

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, out = f"redis://127.0.0.1:{port}", []
    kafka = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (servers,) = (f"{each.host}:{each.port}" for each in kafka.list_topics(timeout=30).brokers.values())
    topology = stream.Topology("through")
    numbers = topology.spout("list", stream.from_redis_list("numbers", url=url))
    topology.sink("produce", stream.to_kafka("numbers", servers=servers), numbers)
    topology.sink("out", out.append, topology.spout("topic", stream.from_kafka("numbers", servers=servers)))
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            redis.Redis.from_url(url, protocol=2).rpush("numbers", *range(100))
            deadline = time.monotonic() + 60
            with topology.start():
                while len(out) < 100 and time.monotonic() < deadline:
                    time.sleep(0.05)
        finally:
            server.kill()
    assert sorted(out) == list(range(100))


if __name__ == "__main__":
    assert Path(ff.__file__).is_relative_to(sys.prefix), ff.__file__
    globals()[sys.argv[1]]()
