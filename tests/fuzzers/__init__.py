"""Fuzzers of fanfold's own parsers. `make fuzz` runs them under atheris.

Each module has `seeds()`, which gives inputs to start from; `check(data)`, which raises if the parser is
wrong about these bytes; and `STEERING`, the modules whose branches guide the search.
"""

NAMES = ("numerals", "lines", "tables", "checkpoints", "frames")
