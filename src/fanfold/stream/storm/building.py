"""The Java adapter, built with Maven on first use, and how to run it."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fanfold.errors import MissingExtraError, ServerError
from fanfold.tool_cache import cached

_SOURCE = Path(__file__).with_name("adapter")
_INSTALL = "apt install openjdk-17-jdk-headless maven"
# The JVM only moves bytes about, so a quick start matters more than its optimising compiler.
_QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def built() -> Path:
    """A folder with the adapter in `classes`, and Storm's jars in `dependency`."""
    files = sorted(path for path in _SOURCE.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join([path.read_bytes() for path in files])).hexdigest()[:16]
    return cached("storm", digest, _build)


def _build(folder: Path) -> None:
    maven = _program("mvn", "Maven")
    print("fanfold: fetching Storm and building its adapter, which is done only once.", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        project = shutil.copytree(_SOURCE, Path(scratch, "adapter"))
        command = [maven, "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies"]
        options = " ".join([*_QUICK, os.environ.get("MAVEN_OPTS", "")])
        build = subprocess.run(
            command,
            cwd=project,
            env={**os.environ, "MAVEN_OPTS": options},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if build.returncode:
            cause = "\n".join((build.stdout or build.stderr).splitlines()[:6])
            raise ServerError(
                "Maven could not build the Storm adapter. It needs a JDK, 17 or later, and a way to its "
                f"repository:\n{cause}"
            )
        for made in (project / "target").iterdir():
            made.rename(folder / made.name)


def java_command(main: str, *options: str) -> list[str]:
    java = _program("java", "Java 17")
    classpath = os.pathsep.join([str(built() / "classes"), str(built() / "dependency" / "*")])
    quiet = ["-Xlog:disable", "-XX:+DisplayVMOutputToStderr", "-XX:-UsePerfData"]
    logging = "-Dlog4j2.configurationFile=fanfold-log4j2.properties"
    return [java, *_QUICK, *quiet, logging, *options, "-cp", classpath, f"fanfold.storm.{main}"]


def _program(name: str, title: str) -> str:
    if (path := shutil.which(name)) is None:
        raise MissingExtraError(f"Storm needs {title}, and `{name}` is not on the PATH: {_INSTALL}")
    return path
