"""Finding MPI's launcher, and the command that starts the ranks."""

from __future__ import annotations

import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.errors import DeviceError, MissingExtraError
from fanfold.extras import install_command, missing

_VERSION_SECONDS = 30


class Layout(NamedTuple):
    """How many ranks each host has. The first host is the caller's."""

    counts: tuple[tuple[str, int], ...]
    lead_works: bool

    @property
    def size(self) -> int:
        return sum(count for _, count in self.counts)

    @property
    def workers(self) -> int:
        return self.size - (not self.lead_works)


def layout_of(ranks: int, hosts: Sequence[tuple[str, int]]) -> Layout:
    """Ranks go round the hosts' slots. If the caller's is not among them, it has one more that only deals."""
    slots = [
        name for turn in range(max(count for _, count in hosts)) for name, count in hosts if count > turn
    ]
    counts = {"localhost": 0}
    for rank in range(ranks):
        name = slots[rank % len(slots)]
        name = "localhost" if _is_local(name) else name
        counts[name] = counts.get(name, 0) + 1
    lead_works = counts["localhost"] > 0
    counts["localhost"] += not lead_works
    return Layout(tuple(counts.items()), lead_works)


def _is_local(name: str) -> bool:
    own = platform.node()
    return name in ("localhost", "127.0.0.1", own, own.partition(".")[0]) or name.startswith(f"{own}.")


def require_mpi4py() -> None:
    if importlib.util.find_spec("mpi4py") is None:
        raise missing("mpi", "running on MPI needs mpi4py and an MPI library")


class Launcher(NamedTuple):
    words: tuple[str, ...]
    library: str  # "Open MPI", "MPICH" or ""
    version: str

    @property
    def survives(self) -> bool:
        """Whether the other ranks go on when one dies."""
        return self.library == "Open MPI" and not self.version.startswith(("1.", "2.", "3.", "4."))


def launcher() -> Launcher:
    """FANFOLD_MPIEXEC, or the one beside this Python, or the first on the PATH."""
    return _launcher(os.environ.get("FANFOLD_MPIEXEC", "").strip(), os.environ.get("PATH", ""))


@functools.cache
def _launcher(setting: str, folders: str) -> Launcher:
    """Every job asks, and looking takes a sixth of a small job's time in the caller."""
    require_mpi4py()
    name, *options = shlex.split(setting) or ["mpiexec"]
    beside = [] if setting else [sysconfig.get_path("scripts")]
    if (path := shutil.which(name, path=os.pathsep.join([*beside, folders]))) is None:
        if setting:
            raise DeviceError(f"FANFOLD_MPIEXEC={setting}: there is no such program.")
        raise MissingExtraError(
            f"there is no mpiexec. Load your site's MPI module, or {install_command('mpi')}"
        )
    return Launcher((path, *options), *_identity(path))


def describe_mpi() -> tuple[bool, str]:
    """Whether ranks can be started, and by what or why not."""
    try:
        found = launcher()
    except (DeviceError, MissingExtraError) as error:
        return False, str(error)
    fate = "survives" if found.survives else "restarts after"
    return (
        True,
        f"{found.library or 'an unknown MPI'} {found.version} ({found.words[0]}), which {fate} a death",
    )


@functools.cache
def _identity(path: str) -> tuple[str, str]:
    try:
        done = subprocess.run(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_VERSION_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeviceError(f"cannot run {path}: {error}") from None
    version = next((word for word in done.stdout.split() if word[0].isdigit()), "")
    if "Open MPI" in done.stdout or "OpenRTE" in done.stdout:
        return "Open MPI", version
    return "MPICH" if "HYDRA" in done.stdout else "", version


def command(launcher: Launcher, layout: Layout, path: str) -> tuple[list[str], dict[str, str]]:
    """With its environment, in which the user's own settings of MPI go before these."""
    hosts = ",".join(f"{name}:{count}" for name, count in layout.counts)
    is_local = len(layout.counts) == 1
    options, defaults = ["-n", str(layout.size)], {}
    if launcher.library == "Open MPI":
        options += ["--host", hosts, "--oversubscribe", "--bind-to", "none", "--allow-run-as-root"]
        options += ["--with-ft", "ulfm"] if launcher.survives else []
        options += [word for name in ("PYTHONPATH",) if name in os.environ for word in ("-x", name)]
        defaults = {"OMPI_MCA_mpi_yield_when_idle": "0", "PRTE_MCA_odls_base_sigkill_timeout": "0"}
        if is_local:  # so that no other machine can send to a rank
            defaults |= {
                "OMPI_MCA_pml": "ob1",
                "OMPI_MCA_btl": "self,sm" if launcher.survives else "self,vader",
            }
    elif is_local:  # the same, whether the library is built on UCX or on libfabric
        defaults = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
    else:
        options += ["-hosts", hosts]
    program = [sys.executable, "-P", "-m", "fanfold.cluster.serve", path]
    return [*launcher.words, *options, *program], defaults | os.environ
