"""Random numbers that belong to the record, in the kernel language.

The mapping from a seed to values is frozen, and docs/random.md specifies it.
"""

from fanfold.library.random.generator import GENERATORS, Generator, new_generator

__all__ = ["GENERATORS", "Generator", "new_generator"]
