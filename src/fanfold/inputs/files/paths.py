"""From paths and globs to the files that a job reads."""

from __future__ import annotations

import errno
import glob
import os
import platform
import stat
from collections.abc import Iterable, Sequence, Set
from dataclasses import astuple, replace
from typing import Any

from fanfold.errors import ArgumentError, InputError, MissingFileError
from fanfold.structs import dataclass


@dataclass(frozen=True)
class File:
    """A file as it was when the job began. What is appended after that is not read."""

    name: str  # as the user wrote it
    path: str  # absolute, so that it means the same in any process
    size: int
    modified: int
    inode: int
    regular: bool  # and not a pipe or a device

    def open(self) -> int:
        """A descriptor, for the caller to close."""
        # Opening a pipe would otherwise wait for its writer, deaf to Ctrl-C.
        flags = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
        try:
            descriptor = os.open(self.path, flags)
        except FileNotFoundError:
            raise MissingFileError(f"{self.name} was removed during the job.") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}.") from None
        now = os.fstat(descriptor)
        if self.regular and (now.st_ino != self.inode or now.st_size < self.size):
            os.close(descriptor)
            if now.st_ino != self.inode:
                raise InputError(f"{self.name} was replaced during the job.")
            raise self.shrank()
        return descriptor

    def shrank(self) -> InputError:
        return InputError(f"{self.name} shrank during the job: it had {self.size:,} bytes at the start.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (astuple(self), platform.node())


def _arrived(fields: tuple[Any, ...], origin: str) -> File:
    """On another machine, a file with the same path, size and second of its last change is a copy."""
    file = File(*fields)
    if origin == platform.node():
        return file
    try:
        here = os.stat(file.path)
    except OSError:
        return replace(file, inode=-1)
    is_copy = (here.st_size, here.st_mtime_ns // 10**9) == (file.size, file.modified // 10**9)
    return replace(file, inode=here.st_ino if is_copy else -1)


def names_in(paths: Any, caller: str) -> tuple[str, ...]:
    """Checks the kind of the argument, and leaves the disk alone."""
    if hasattr(paths, "read"):
        raise ArgumentError(f'{caller} needs a path, not an open file. Standard input is "/dev/stdin".')
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
    names = []
    for path in paths if several else [paths]:
        if not isinstance(path, str | bytes | os.PathLike):
            raise ArgumentError(
                f"{caller} needs a path, a glob or a list of them, not {type(path).__name__}."
            )
        names.append(os.fsdecode(path))
    if not names:
        raise MissingFileError(f"{caller} was given no paths.")
    return tuple(sorted(names) if isinstance(paths, Set) else names)


def find(paths: Any, caller: str) -> list[File]:
    """The files in order. Each exists and may be read."""
    return [_file(each, caller) for name in names_in(paths, caller) for each in _matches(name, caller)]


def fingerprint(files: Sequence[File]) -> list[list[object]] | None:
    if not all(file.regular for file in files):
        return None
    return [[file.path, file.size, file.modified] for file in files]


def _matches(name: str, caller: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    name = os.path.expanduser(name)
    if not any(special in name for special in "*?["):
        return [name]
    matches = sorted({each for each in glob.glob(name, recursive=True) if not os.path.isdir(each)})
    if not matches:
        raise MissingFileError(f"{caller}: no file matches {_shown(name)}.")
    return matches


def _file(name: str, caller: str) -> File:
    try:
        status = os.stat(name)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise MissingFileError(f"{caller}: there is no file {_shown(name)}.") from None
    except OSError as error:
        kind = MissingFileError if error.errno == errno.ENAMETOOLONG else InputError
        raise kind(f"{caller} cannot read {_shown(name)}: {error.strerror}.") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(
            f"{caller}: {name!r} is a directory. For its files, pass {os.path.join(name, '*')!r}."
        )
    if not os.access(name, os.R_OK):
        raise InputError(f"{caller} cannot read {name!r}: permission denied.")
    regular = stat.S_ISREG(status.st_mode)
    path = os.path.realpath(name)
    if not (regular and os.path.exists(path)):  # such as /dev/stdin, which leads to no name
        path = os.path.abspath(name)
    return File(name, path, status.st_size if regular else 0, status.st_mtime_ns, status.st_ino, regular)


def _shown(name: str) -> str:
    shown = repr(name if len(name) <= 200 else name[:60] + "...")
    return shown if os.path.isabs(name) else f"{shown} in {os.getcwd()}"
