"""The Java adapter, built with Maven on first use, and how to run it."""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fanfold.devices import disk_cache
from fanfold.errors import MissingExtraError, ServerError

_SOURCE = Path(__file__).with_name("adapter")
_INSTALL = "apt install openjdk-17-jdk-headless maven"


@functools.cache
def built() -> Path:
    """A folder with the adapter in `classes`, and Storm's jars in `dependency`."""
    files = sorted(path for path in _SOURCE.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join([path.read_bytes() for path in files])).hexdigest()[:16]
    folder = disk_cache.folder_for("storm") / digest
    if not folder.exists():
        _build(folder)
    return folder


def _build(folder: Path) -> None:
    maven = _program("mvn", "Maven")
    print("fanfold: fetching Storm and building its adapter, which is done only once.", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        project = shutil.copytree(_SOURCE, Path(scratch, "adapter"))
        command = [maven, "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies"]
        build = subprocess.run(command, cwd=project, capture_output=True, text=True, errors="replace")
        if build.returncode:
            cause = "\n".join((build.stdout or build.stderr).splitlines()[:6])
            raise ServerError(
                f"Maven could not build the Storm adapter. It needs a JDK, 17 or later:\n{cause}"
            )
        try:
            (project / "target").rename(folder)
        except OSError:
            if not folder.exists():  # or another process has built it meanwhile
                raise


def java_command(main: str, *options: str) -> list[str]:
    java = _program("java", "Java 17")
    classpath = os.pathsep.join([str(built() / "classes"), str(built() / "dependency" / "*")])
    # The JVM only moves bytes about, so a quick start matters more than its optimising compiler.
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xlog:disable"]
    logging = "-Dlog4j2.configurationFile=fanfold-log4j2.properties"
    return [java, *quick, logging, *options, "-cp", classpath, f"fanfold.storm.{main}"]


def _program(name: str, title: str) -> str:
    if (path := shutil.which(name)) is None:
        raise MissingExtraError(f"Storm needs {title}, and `{name}` is not on the PATH: {_INSTALL}")
    return path
