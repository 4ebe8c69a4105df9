"""What `ff.stats` gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from fanfold.compiler.intrinsics import host_only
from fanfold.results.brief import brief
from fanfold.results.comparing import same


class Stats(NamedTuple):
    """What `ff.stats` gives. `var` divides by count - 1, and `stderr` is the standard error of the mean.

    All but `count` have the form of what the mapper emits. For a dict or a NamedTuple, `stats["name"]` is
    the Stats of one entry.
    """

    count: Any
    mean: Any
    var: Any
    std: Any
    stderr: Any
    min: Any
    max: Any

    @host_only
    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return tuple.__getitem__(self, index)
        count, *fields = self
        entries = [each._asdict() if hasattr(each, "_asdict") else each for each in fields]
        names = list(entries[0]) if isinstance(entries[0], dict) else []
        if index in names:
            return Stats(count, *(each[index] for each in entries))
        advice = f"write stats.{index}" if index in self._fields else f"its entries are {names}"
        raise KeyError(f"the mapper emitted no entry {index!r}: {advice}")

    @host_only
    def __eq__(self, other: object) -> bool:
        return same(self, other) if isinstance(other, tuple) else NotImplemented

    @host_only
    def __ne__(self, other: object) -> bool:
        return not same(self, other) if isinstance(other, tuple) else NotImplemented

    def __str__(self) -> str:
        from fanfold.results.showing import stats_sheet

        return stats_sheet(self).text()

    def _repr_html_(self) -> str:
        from fanfold.results.showing import stats_sheet

        return stats_sheet(self).html()

    def _brief(self) -> str:
        return f"Stats(count={brief(self.count)}, mean={brief(self.mean)}, ...)"
