"""Finding a column by name."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Sequence

from fanfold.errors import InputError

_LISTED_BYTES = 600


class UnknownColumnError(InputError, AttributeError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # which a KeyError would quote


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()  # as Python does to an attribute's name


def _as_words(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", _loosely(name))


def place_of(name: str, names: Sequence[str], owner: str) -> int:
    """The exact name, or else the only one that differs by case and padding, or else by spaces too."""
    for form in (str, _loosely, _as_words):
        wanted = form(name)
        places = [place for place, each in enumerate(names) if form(each) == wanted]
        if len(places) == 1:
            return places[0]
        if places:
            found = " and ".join(f"{names[place]!r} (row[{place}])" for place in places[:4])
            raise UnknownColumnError(f"{name!r} could be several columns of {owner}: {found}.")
    by_words = {_as_words(each): each for each in names}
    near = difflib.get_close_matches(_as_words(name), by_words, 1)
    hint = f" Did you mean {by_words[near[0]]!r}?" if near else ""
    advice = "" if near else " If a CSV file's header is on another line, pass that line as header=."
    raise UnknownColumnError(
        f"there is no column {name!r} in {owner}.{hint} It has {_listed(names)}.{advice}"
    )


def _listed(names: Sequence[str]) -> str:
    text = ""
    for count, name in enumerate(names):
        if len(text.encode()) > _LISTED_BYTES:
            return f"{text} and {len(names) - count} more"
        text += f"{', ' if count else ''}{name[:60]!r}"
    return text or "none"
