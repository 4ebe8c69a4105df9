"""What `ff.const` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A value that never changes. Its numbers fold into the kernel; its arrays are read-only copies."""

    value: Any
    _stand_ins: dict[object, Any] = field(default_factory=dict, repr=False)

    def converted(self, convert: Callable[[Any], Any]) -> Any:
        """The value's stand-in, such as a lookup table, which need only be made once."""
        if convert not in self._stand_ins:
            self._stand_ins[convert] = convert(self.value)
        return self._stand_ins[convert]
