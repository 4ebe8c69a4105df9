"""Submitting topologies to a Storm cluster, listing them and killing them."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.errors import InputError, ServerError
from fanfold.stream.graph import Graph
from fanfold.stream.page.server import parsed_address
from fanfold.stream.protocol import Bolt
from fanfold.stream.storm import specs
from fanfold.stream.storm.building import built, java_command
from fanfold.stream.topology import Topology, graph_of

_NIMBUS_PORT = 6627
_ANSWER_SECONDS = 90  # Nimbus may take a minute to copy a jar to its peers


class Listed(NamedTuple):
    name: str
    status: str
    workers: int
    seconds: int


def nimbus_config(addresses: str) -> dict[str, Any]:
    """From "host", "host:port" or "host,host:port"."""
    hosts, colon, port = addresses.partition(":")
    if not all(hosts.split(",")) or (
        colon and not (port.isascii() and port.isdigit() and 0 < int(port) < 1 << 16)
    ):
        raise InputError(f'--nimbus is "host", "host:port" or "host,host:port", not {addresses!r}.')
    return {
        "nimbus.seeds": hosts.split(","),
        "nimbus.thrift.port": int(port or _NIMBUS_PORT),
        "storm.nimbus.retry.times": 0,
        "storm.thrift.socket.timeout.ms": _ANSWER_SECONDS * 1000,
    }


def submit(
    topology: Topology,
    file: Path,
    arguments: Sequence[str],
    config: Mapping[str, Any],
    client: Mapping[str, Any],
    python: str,
    page: str | None,
) -> None:
    """The jar has the adapter, the file, and the modules that it has imported from its own folder."""
    if topology.state is None:
        _check_stateless(graph_of(topology))
    if page is not None:
        parsed_address(page)
    spec = specs.spec_of(topology, f"code/{file.name}", arguments, config) | {"python": python, "page": page}
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(path := Path(folder, "topology.jar"), "w", strict_timestamps=False) as jar:
            for compiled in (classes := built() / "classes").rglob("*.class"):
                jar.write(compiled, compiled.relative_to(classes))
            for source, name in {file: file.name, **dict(_own_modules(file.resolve().parent))}.items():
                if source == file or name != file.name:
                    jar.write(source, f"resources/code/{name}")
            for name, contents in specs.files_of(spec).items():
                jar.writestr(f"resources/{name}", contents)
        _ask("submit", {**spec, "jar": str(path)}, client)


def topologies(client: Mapping[str, Any]) -> list[Listed]:
    rows = [line.split("\t") for line in _ask("list", {}, client).splitlines()]
    return sorted(
        Listed(name, status.lower(), int(workers), int(seconds)) for name, status, workers, seconds in rows
    )


def kill(name: str, seconds: int, client: Mapping[str, Any]) -> None:
    """Its spouts stop at once, and its workers after so many seconds."""
    _ask("kill", {"name": name, "wait": seconds}, client)


def _check_stateless(graph: Graph) -> None:
    for name, component in graph.components.items():
        has_windows = isinstance(component.step, Bolt) and component.step.stateful
        if has_windows or any(each.role == "params" for each in component.inputs):
            kept = "windows" if has_windows else "params"
            raise InputError(
                f"Storm may move {name!r} to another worker, and its {kept} would be lost. Give them a "
                "folder that every worker can reach: Topology(name, state=...)."
            )


def _own_modules(folder: Path) -> Iterator[tuple[Path, str]]:
    """Those whose names spell their paths from the folder, unlike those of an environment inside it."""
    for name, module in list(sys.modules.items()):
        for relative in f"{name.replace('.', '/')}.py", f"{name.replace('.', '/')}/__init__.py":
            if getattr(module, "__file__", None) == str(folder / relative):
                yield folder / relative, relative


def _ask(command: str, request: Mapping[str, Any], client: Mapping[str, Any]) -> str:
    """The client's settings stay here: the workers may know Nimbus by another name."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "request.json")).write_text(json.dumps(request))
        (settings := Path(folder, "client.yaml")).write_text(json.dumps(client))
        java = java_command("Remote", f"-Dstorm.conf.file={settings}")
        answer = subprocess.run([*java, command, path], capture_output=True, text=True, errors="replace")
    if answer.returncode:
        place = f"{','.join(client['nimbus.seeds'])}:{client['nimbus.thrift.port']}"
        raise ServerError(f"Nimbus at {place}: {(answer.stdout or answer.stderr).strip()}")
    return answer.stdout
