"""Keyed results: a Mapping over columns, which a later job can read as an input or a lookup table."""

from fanfold.results.mapping import KeyedResult

__all__ = ["KeyedResult"]
