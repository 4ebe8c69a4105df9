"""Keyed results: a Mapping over columns, which a later job can read as an input or a lookup table."""

from typing import TYPE_CHECKING

from fanfold import lazy

if TYPE_CHECKING:
    from fanfold.results.mapping import KeyedResult
else:
    lazy.load_on_demand(globals(), {"fanfold.results.mapping": ["KeyedResult"]})

__all__ = ["KeyedResult"]
