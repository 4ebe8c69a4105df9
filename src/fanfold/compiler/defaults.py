"""What a Counter or a defaultdict gives for a key that it lacks."""

import collections
from typing import Any

_PLAIN_FACTORIES = (int, float, bool, str, bytes)


def default_of(mapping: dict[Any, Any]) -> tuple[Any, ...] | str:
    """The value in a tuple, which is empty if there is none. Or else the reason why it is not known."""
    method = getattr(type(mapping), "__missing__", None)
    if method is collections.Counter.__missing__:
        return (0,)
    if method is collections.defaultdict.__missing__:
        factory = getattr(mapping, "default_factory", None)
        if factory is None or factory in _PLAIN_FACTORIES:
            return () if factory is None else (factory(),)
    if method is None:
        return ()
    return f"this {type(mapping).__name__} makes its own values for missing keys; use get(key, default)"


def with_default(entries: dict[Any, Any], default: Any) -> dict[Any, Any]:
    """An intrinsic: a dict that gives the default for any other key."""
    return collections.defaultdict(lambda: default, entries)
