"""Windows over a stream, by count or by event time."""

from fanfold.stream.bolts.windows.definition import window
from fanfold.stream.bolts.windows.rows import Window

__all__ = ["Window", "window"]
