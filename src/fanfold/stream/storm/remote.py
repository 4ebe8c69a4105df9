"""Submitting topologies to a Storm cluster, listing them and killing them."""

from __future__ import annotations

import json
import secrets
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fanfold.errors import InputError, ServerError
from fanfold.stream.protocol import Bolt
from fanfold.stream.storm import specs
from fanfold.stream.storm.building import built, java_command
from fanfold.stream.topology import Topology

_NIMBUS_PORT = 6627


class Listed(NamedTuple):
    name: str
    status: str
    workers: int
    seconds: int


def nimbus_config(addresses: str) -> dict[str, Any]:
    """From "host", "host:port" or "host,host:port"."""
    hosts, colon, port = addresses.partition(":")
    if not all(hosts.split(",")) or (colon and not (port.isascii() and port.isdigit())):
        raise InputError(f'--nimbus is "host", "host:port" or "host,host:port", not {addresses!r}.')
    return {
        "nimbus.seeds": hosts.split(","),
        "nimbus.thrift.port": int(port or _NIMBUS_PORT),
        "storm.nimbus.retry.times": 1,
    }


def submit(
    topology: Topology,
    file: Path,
    arguments: Sequence[str],
    config: Mapping[str, Any],
    python: str,
    page: str | None,
) -> None:
    """The jar has the adapter, the file, and the modules that it has imported from its own folder."""
    graph = topology._graph()
    for name, component in graph.components.items():
        if isinstance(component.step, Bolt) and component.step.stateful and topology.state is None:
            raise InputError(
                f"Storm may move {name!r} to another worker, and its windows would be lost. Give them a folder "
                "that every worker can reach: Topology(name, state=...)."
            )
    spec = specs.spec_of(graph, f"code/{file.name}", arguments, config) | {"python": python, "page": page}
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(path := Path(folder, "topology.jar"), "w", strict_timestamps=False) as jar:
            for compiled in (classes := built() / "classes").rglob("*.class"):
                jar.write(compiled, compiled.relative_to(classes))
            for source, name in {file: file.name, **dict(_own_modules(file.resolve().parent))}.items():
                if source == file or name != file.name:
                    jar.write(source, f"resources/code/{name}")
            jar.writestr(f"resources/{specs.SPEC}", json.dumps(spec))
            jar.writestr(f"resources/{specs.KEY}", secrets.token_bytes(specs.KEY_BYTES))
        _ask("submit", {**spec, "jar": str(path)})


def topologies(config: Mapping[str, Any]) -> list[Listed]:
    rows = [line.split("\t") for line in _ask("list", {"config": config}).splitlines()]
    return sorted(
        Listed(name, status.lower(), int(workers), int(seconds)) for name, status, workers, seconds in rows
    )


def kill(name: str, seconds: int, config: Mapping[str, Any]) -> None:
    """Its spouts stop at once, and its workers after so many seconds."""
    _ask("kill", {"name": name, "wait": seconds, "config": config})


def _own_modules(folder: Path) -> Iterator[tuple[Path, str]]:
    """Those whose names spell their paths from the folder, unlike the packages of an environment inside it."""
    for name, module in list(sys.modules.items()):
        for relative in f"{name.replace('.', '/')}.py", f"{name.replace('.', '/')}/__init__.py":
            if getattr(module, "__file__", None) == str(folder / relative):
                yield folder / relative, relative


def _ask(command: str, request: Mapping[str, Any]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "request.json")).write_text(json.dumps(request))
        answer = subprocess.run([*java_command("Remote"), command, path], capture_output=True, text=True)
    if answer.returncode:
        config = request["config"]
        place = f"{','.join(config['nimbus.seeds'])}:{config['nimbus.thrift.port']}"
        raise ServerError(f"Nimbus at {place}: {(answer.stdout or answer.stderr).strip()}")
    return answer.stdout
