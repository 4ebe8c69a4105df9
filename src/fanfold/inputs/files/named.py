"""`ff.lines` and `ff.text` as the user names them. What reads them is imported when a job first does."""

from __future__ import annotations

import operator
from typing import Any

from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.files.encodings import checked_encoding
from fanfold.inputs.files.paths import find, names_in
from fanfold.inputs.pieces import InPieces, Pieces
from fanfold.results.brief import call
from fanfold.structs import dataclass

MAX_WIDTH = 1 << 20


@dataclass(frozen=True)
class Lines(InPieces):
    paths: tuple[str, ...]
    encoding: str | None

    def __repr__(self) -> str:
        return call("lines", as_given(self.paths), encoding=self.encoding)

    def open(self, *, compiled: bool) -> Pieces:
        from fanfold.inputs.files.lines import lines_of

        return lines_of(find(self.paths, "ff.lines"), self.encoding, compiled=compiled)


def as_given(paths: tuple[str, ...]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else list(paths)


def lines(paths: Any, encoding: str | None = None) -> Lines:
    """Each line of the files, without its ending: `bytes`, or `str` if an encoding is given.

    `paths` is a path, a glob or a list of them. Compressed files and pipes are streamed.
    """
    return Lines(names_in(paths, "ff.lines"), None if encoding is None else checked_encoding(encoding))


@dataclass(frozen=True, eq=False)
class Text(InPieces):
    paths: tuple[str, ...]
    data: Any  # in place of paths
    width: int

    def __repr__(self) -> str:
        return call("text", as_given(self.paths) if self.data is None else self.data, self.width)

    def open(self, *, compiled: bool) -> Pieces:
        from fanfold.inputs.files.text import windows_of_bytes, windows_of_files

        if self.data is None:
            return windows_of_files(find(self.paths, "ff.text"), self.width, compiled=compiled)
        return windows_of_bytes(self.data, self.width, compiled=compiled)


def text(paths_or_bytes: Any, width: int) -> Text:
    """The next `width` bytes at each offset, or fewer at the end of a file.

    Give a path, a glob or a list of them; or the bytes themselves, in any object that holds bytes.
    """
    if isinstance(width, bool) or not hasattr(width, "__index__"):
        raise ArgumentError(f"ff.text needs an integer for width, not {type(width).__name__}.")
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"ff.text needs a width from 1 to {MAX_WIDTH:,}, not {width}.")
    try:
        with memoryview(paths_or_bytes) as view:
            holds_bytes = view.itemsize == 1 and view.ndim == 1
    except (TypeError, ValueError):
        return Text(names_in(paths_or_bytes, "ff.text"), None, operator.index(width))
    if not holds_bytes:
        raise ArgumentError("ff.text needs an array of one axis, whose elements are single bytes.")
    return Text((), paths_or_bytes, operator.index(width))
