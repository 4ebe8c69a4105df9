"""Random numbers that belong to the record, in the kernel language.

The mapping from a seed to values is frozen, and docs/random.md specifies it.
"""

from typing import TYPE_CHECKING

from fanfold import lazy
from fanfold.library.random.streams import STREAMS

GENERATORS = tuple(STREAMS)

# A job that is found in the disk cache has no need of the draws, or of the math under them.
if TYPE_CHECKING:
    from fanfold.library.random.generator import Generator, new_generator
else:
    lazy.load_on_demand(globals(), {"fanfold.library.random.generator": ["Generator", "new_generator"]})

__all__ = ["GENERATORS", "Generator", "new_generator"]
