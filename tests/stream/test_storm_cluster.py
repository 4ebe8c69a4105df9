"""Storm's real daemons. They listen on every interface, so the test runs where there is only loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from commands import COMMAND, PATIENCE, SLEEPY, TOPOLOGIES, Ledger, eventually, processes, tasks_among, totals

from fanfold.stream.storm.building import built

DAEMONS = {
    2181: [
        "-Dzookeeper.admin.enableServer=false",
        "org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServerMain",
        "2181",
        "zookeeper",
    ],
    6627: ["org.apache.storm.daemon.nimbus.Nimbus"],
    6628: ["org.apache.storm.daemon.supervisor.Supervisor"],
}
SETTINGS = {
    "storm.local.hostname": "localhost",
    "storm.metricstore.class": "org.apache.storm.metricstore.NoOpMetricStore",
    "storm.daemon.metrics.reporter.plugins": [],
    "supervisor.slots.ports": [6700, 6701],
    "worker.childopts": "-Xmx256m",
    # The rest only shorten waits.
    "nimbus.monitor.freq.secs": 1,
    "supervisor.monitor.frequency.secs": 1,
    "supervisor.heartbeat.frequency.secs": 1,
    "supervisor.worker.shutdown.sleep.secs": 1,
    "task.refresh.poll.secs": 1,
}
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
LOG = """<Configuration>
  <Appenders>
    <File name="log" fileName="${sys:storm.home}/log"><PatternLayout pattern="%d %c{1} %m%n"/></File>
  </Appenders>
  <Loggers><Root level="warn"><AppenderRef ref="log"/></Root><Logger name="STDERR" level="info"/></Loggers>
</Configuration>"""
PAGE = "http://127.0.0.1:8080/"


@pytest.mark.suite("storm")
def test_a_topology_is_submitted_listed_and_killed_and_outlives_a_worker(request, tmp_path):
    if "IN_NAMESPACE" not in os.environ:
        return run_in_a_namespace(request, tmp_path)
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"]
    ledger = Ledger(tmp_path, redis := request.getfixturevalue("redis"))
    code = shutil.copytree(TOPOLOGIES, tmp_path / "code")
    options = "--workers=2", "--page=8080", "-ctopology.message.timeout.secs=3", *SLEEPY
    submit = "submit", code / "ledger.py", *options, "--", redis.url

    def command(*words):
        return subprocess.Popen(
            [*COMMAND, *words], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def answer(process, status=0):
        said = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == status, said
        return said

    unheard = command("list", "--nimbus", "localhost:6626")
    with cluster(tmp_path / "storm"):
        assert "Nimbus at localhost:6626: no leader answers" in answer(unheard, 1)
        assert answer(command(*submit)) == "Submitted ledger.\n"
        assert "ledger is running already" in answer(command(*submit), 1)
        shutil.rmtree(code)  # the workers have their own copy

        with ledger.in_flight(eventually):
            assert answer(command("list")).splitlines()[1].split()[:3] == ["ledger", "active", "2"]
            tasks = eventually(lambda: len(found := tasks_among(processes())) == 9 and found)
            workers = {name: parent_of(pid) for name, pid in tasks.items()}
            assert len(set(workers.values())) == 2
            # Its tuples are lost, and the other worker's spout learns of that only by their timeouts.
            [victim] = set(workers.values()) - {workers["evens:0"]}
            os.kill(victim, signal.SIGKILL)
            orphans = {tasks[name] for name, worker in workers.items() if worker == victim}
            eventually(lambda: not orphans & processes().keys())
        stranger = command("kill", "stranger")
        eventually(ledger.is_written)

        with ledger.in_flight(eventually):
            for name in "gate:0", "gate:1", "sums:0":
                os.kill(eventually(lambda name=name: tasks_among(processes()).get(name)), signal.SIGKILL)
        ledger.finish(eventually)
        eventually(lambda: is_listening(8080) and totals(PAGE, "acked")["each"] >= ledger.count // 2)

        assert "no topology named stranger" in answer(stranger, 1)
        assert answer(command("kill", "ledger", "--wait", "1")) == ""
        eventually(lambda: not tasks_among(processes()))
        assert answer(command("list")).split() == ["topology", "status", "workers", "seconds"]


def run_in_a_namespace(request, folder):
    """It has its own process ids too, so all that it starts ends with it."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    test = ["--quiet", "--suite=storm", f"--basetemp={folder / 'inside'}", f"{__file__}::{request.node.name}"]
    built()
    done = subprocess.run(
        [
            *unshare,
            "sh",
            "-c",
            'ip link set lo up && "$@"; exit',
            "sh",
            sys.executable,
            "-m",
            "pytest",
            *test,
        ],
        env={**os.environ, "IN_NAMESPACE": "1", "JAVA_TOOL_OPTIONS": QUICK, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


@contextlib.contextmanager
def cluster(home):
    for name in "conf", "log4j2":
        (home / name).mkdir(parents=True)
    for name in "lib", "lib-worker":
        (home / name).symlink_to(built() / "dependency")
    (home / "conf" / "storm.yaml").write_text(json.dumps(SETTINGS))
    (home / "log4j2" / "worker.xml").write_text(LOG)
    java = [
        "java",
        "-cp",
        "conf:lib/*",
        f"-Dstorm.home={home}",
        "-Dlog4j.configurationFile=log4j2/worker.xml",
    ]
    daemons = []

    def check():
        assert all(daemon.poll() is None for daemon in daemons)

    try:
        for main in DAEMONS.values():
            daemons.append(subprocess.Popen([*java, *main], cwd=home))
        eventually(lambda: all(map(is_listening, DAEMONS)), check)
        yield
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()
        print((home / "log").read_text()[-20_000:])


def is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", "up", "dev", interface]))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
