"""The translations made so far, so that a warm call does not go through the front end."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from dataclasses import field
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from fanfold.compiler import ir
from fanfold.compiler.binding import Roots, Translation
from fanfold.devices.protocol import Arguments
from fanfold.errors import CompileError
from fanfold.planning import stored
from fanfold.planning.call import Overloads
from fanfold.reducers import Outline
from fanfold.scheduling.latecomers import Usage
from fanfold.scheduling.pace import cost_of
from fanfold.structs import dataclass

if TYPE_CHECKING:
    from fanfold.planning.shortcut import Shortcut

_Key = tuple[Hashable, type, type]

_MOST_KEYS = 512
_MOST_PER_KEY = 16


@dataclass(frozen=True, eq=False)
class Translated:
    """A translation, and what is worked out once for it. Holds no array or function of the user's."""

    translation: Translation
    outline: Outline
    cost: int | None
    stops: bool
    name: str | None = None  # for its kernel, if it is kept on disk
    rates: dict[str, float] = field(default_factory=dict)
    overheads: dict[str, float] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    shortcuts: dict[Hashable, Shortcut] = field(default_factory=dict)  # for each choice of devices


# Newest first within a key. There is no lock to be held across a fork: every change is one atomic dict
# operation, and the worst that a race can do is to translate something twice.
_cache: dict[_Key, tuple[Translated, ...]] = {}


def known(mapper: Any, reducer: Any, source: Any) -> tuple[Translated, ...]:
    """The translations that may fit."""
    code = mapper.__code__ if type(mapper) is FunctionType else _code_of(mapper)
    return _cache.get((code, type(reducer), type(source)), ())


def translate(roots: Roots, nested: Callable[[], Overloads]) -> Translation:
    from fanfold.compiler import frontend  # which a process may never need
    from fanfold.library.overloads import OVERLOADS

    return frontend.translate(roots, {**OVERLOADS, **nested()})


def translated(roots: Roots, nested: Callable[[], Overloads]) -> tuple[Translated, Arguments]:
    """A translation that fits these roots, and its arguments. `nested` must be the same at every call."""
    key: _Key = _code_of(roots.mapper), type(roots.reducer), type(roots.source)
    entries = _cache.get(key, ())
    for entry in entries:
        arguments = entry.translation.bind(roots)
        if arguments is not None:
            if entry is not entries[0]:
                _remember(key, entry)
            return entry, arguments
    entry, arguments = _stored_or_new(key, roots, nested, {each.name for each in entries})
    _remember(key, entry)
    return entry, arguments


def _stored_or_new(
    key: _Key, roots: Roots, nested: Callable[[], Overloads], tried: set[str | None]
) -> tuple[Translated, Arguments]:
    on_disk = stored.key_for(*key)
    if on_disk is not None and (found := stored.find(on_disk, roots, tried)) is not None:
        return _entry(found[1], roots, found[0]), found[2]
    translation = translate(roots, nested)
    arguments = translation.bind(roots)
    if arguments is None:
        raise CompileError(
            "something that the mapper reads changed its type or shape while the job was being compiled, "
            "as a property with side effects may. Read it before the job, and pass it in params."
        )
    return _entry(translation, roots, on_disk and stored.keep(on_disk, translation)), arguments


def _entry(translation: Translation, roots: Roots, name: str | None) -> Translated:
    accumulators = translation.kernel.accumulators
    owners = translation.kernel.owners
    outline = Outline(translation.emitted, accumulators, translation.paths, translation.folded, owners)
    # Under a reducer that stops, a dictionary holds only the text of a `first`.
    followers = {place for pair in owners for place in pair} if owners and roots.reducer.stops else ()
    deciders = [each for place, each in enumerate(accumulators) if place not in followers]
    stops = bool(deciders) and all(isinstance(each, ir.Least) and each.stops for each in deciders)
    return Translated(translation, outline, cost_of(translation.kernel), stops, name)


def _remember(key: _Key, entry: Translated) -> None:
    others = [each for each in _cache.pop(key, ()) if each is not entry]
    _cache[key] = (entry, *others[: _MOST_PER_KEY - 1])
    if len(_cache) > _MOST_KEYS:
        for oldest in list(_cache)[:-_MOST_KEYS]:
            _cache.pop(oldest, None)


def _code_of(mapper: Any) -> Hashable:
    """What stays the same when a mapper is made afresh. It only narrows the search: `bind` decides."""
    match mapper:
        case FunctionType():
            return mapper.__code__
        case MethodType():
            return _code_of(mapper.__func__)
        case functools.partial():
            return _code_of(mapper.func)
    return type(mapper).__qualname__, str(getattr(mapper, "__name__", ""))
