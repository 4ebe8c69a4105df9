"""All of a kernel's accumulators as one sink and one tally, so that they share buffers and a cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fanfold.compiler import ir
from fanfold.compiler.types import Type
from fanfold.devices.gpu.accumulators.append import AppendRows
from fanfold.devices.gpu.accumulators.cells import KeyedFold
from fanfold.devices.gpu.accumulators.dictionary import DictionaryTally
from fanfold.devices.gpu.accumulators.digits import Cache
from fanfold.devices.gpu.accumulators.hash_table import HashTable
from fanfold.devices.gpu.accumulators.keyed_sums import KeyedFloats, KeyedIntegers
from fanfold.devices.gpu.accumulators.least import KeyedLeast, KeyedLongLeast, WholeLeast
from fanfold.devices.gpu.accumulators.members import Host, Member, MemberTally
from fanfold.devices.gpu.accumulators.primitives import define_primitives
from fanfold.devices.gpu.accumulators.rows import Ranks
from fanfold.devices.gpu.accumulators.storage import Layout, Storage
from fanfold.devices.gpu.accumulators.sums import WholeSum
from fanfold.devices.gpu.accumulators.top import Top
from fanfold.devices.gpu.accumulators.tree import TreeFold
from fanfold.devices.gpu.codegen.sinks import Hardware, Shape, Sink, Site
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.memory import Buffer
from fanfold.devices.gpu.runtime.streams import Extent, Stream
from fanfold.devices.gpu.tallies import Launch, Tally
from fanfold.partials.formats import Columns, Owned, Part
from fanfold.partials.keyed import Gatherer

_BUSY_DIGITS = {Type.F32: 2, Type.F64: 4}  # of a typical key; an integer has one


def collectors_for(kernel: ir.Kernel, hardware: Hardware) -> list[Collector]:
    return [Collector(kernel, hardware)] if kernel.accumulators else []


class Collector(Sink):
    def __init__(self, kernel: ir.Kernel, hardware: Hardware) -> None:
        self.accumulators = accumulators = kernel.accumulators
        self.hardware, self.layout = hardware, Layout(hardware.shared_bytes)
        self._cache = _cache_for(kernel, self.layout, hardware)
        self.tables = {
            each: HashTable(each, self.layout) for each in accumulators if isinstance(each, ir.Dictionary)
        }
        tables = {accumulators.index(dictionary): table for dictionary, table in self.tables.items()}
        self.owners = {accumulators[owned]: tables[owner] for owned, owner in sorted(kernel.owners)}
        self.members = {
            each: self._member(each) for each in accumulators if not isinstance(each, ir.Dictionary)
        }
        self.is_tiled = any(member.is_tiled for member in self.members.values())
        self.records = min((each.records for each in self.members.values() if each.is_tiled), default=1)

    def _member(self, accumulator: ir.Sum | ir.Least | ir.Append | ir.Fold) -> Member:
        layout, is_owned = self.layout, accumulator in self.owners
        match accumulator:
            case ir.Sum(keys=None):
                return WholeSum(accumulator, layout)
            case ir.Sum() if accumulator.type.is_float:
                return KeyedFloats(accumulator, layout, is_owned)
            case ir.Sum():
                return KeyedIntegers(accumulator, layout)
            case ir.Least(keys=None, keep=1) if Ranks(accumulator.types).is_whole:
                return WholeLeast(accumulator, layout)
            case ir.Least(keys=int(), keep=1):
                kind = KeyedLeast if Ranks(accumulator.types).is_whole else KeyedLongLeast
                return kind(accumulator, layout, is_owned)
            case ir.Least():
                return Top(accumulator, layout)
            case ir.Append():
                return AppendRows(accumulator, layout, is_owned)
        if accumulator.keys is None:
            return TreeFold(accumulator, layout, self.hardware)
        return KeyedFold(accumulator, layout, is_owned)

    def cells_of(self, owned: ir.Accumulator) -> int:
        if isinstance(owned, ir.Append):
            return owned.cells
        return (owned.keys or 0) // self.owners[owned].dictionary.capacity

    def begin(self, site: Site) -> None:
        define_primitives(site)
        self.layout.add_parameters(site)
        self._cache.begin(site)
        for table in self.tables.values():
            table.begin(site)
        for member in self.members.values():
            member.begin(site)

    def begin_tile(self, site: Site) -> None:
        for member in self.members.values():
            member.begin_tile(site)

    def intern(self, site: Site, dictionary: ir.Dictionary, values: Sequence[str]) -> str:
        """The number is always 0, and `emit` adds the slot. So a table is not limited by the capacity."""
        self.tables[dictionary].find(site, values)
        return "0"

    def emit(self, site: Site, accumulator: ir.Accumulator, key: str | None, values: Sequence[str]) -> None:
        assert not isinstance(accumulator, ir.Dictionary)
        if table := self.owners.get(accumulator):
            cell = f"(i64){table.slot} * {self.cells_of(accumulator)} + {key or values[0]}"
            name = site.code.let("i64", "key", cell)
            key, values = (name, values) if key else (None, [name, *values[1:]])
        self.members[accumulator].emit(site, accumulator, key, values)

    def end_record(self, site: Site) -> None:
        for member in self.members.values():
            member.end_record(site)

    def end_tile(self, site: Site) -> None:
        for member in self.members.values():
            member.end_tile(site)

    def finish(self, site: Site) -> None:
        for each in *self.members.values(), self._cache:
            each.finish(site)

    def open(
        self,
        context: Context,
        stream: Stream,
        groups: int,
        shape: Shape,
        combine_at: Callable[[int, Columns, Columns], Columns],
        gatherer_for: Callable[[int], Gatherer],
    ) -> Tally:
        """`groups` is the most that a launch will have, and the functions take an accumulator's place."""

        def combine(fold: ir.Fold, left: Columns, right: Columns) -> Columns:
            return combine_at(self.accumulators.index(fold), left, right)

        return _Tally(self, Host(context, stream, self.hardware, groups, shape, combine), gatherer_for)


def _cache_for(kernel: ir.Kernel, layout: Layout, hardware: Hardware) -> Sink:
    sums = {each for each in kernel.accumulators if isinstance(each, ir.Sum)}
    if not sums:
        return Sink()
    busy = sum(_BUSY_DIGITS.get(each.type, 1) * (each.keys or 2) for each in sums)
    emitted = (each.accumulator for each in ir.walk(kernel.body) if isinstance(each, ir.Emit))
    return Cache(
        layout, hardware.dialect.warp, busy, sum(each in sums and bool(each.keys) for each in emitted)
    )


class _Tally(Tally):
    def __init__(self, collector: Collector, host: Host, gatherer_for: Callable[[int], Gatherer]) -> None:
        self._collector = collector
        self._storage = storage = Storage(collector.layout, host.context, host.stream)
        growing = len(collector.tables) + sum(
            each.may_run_out or each.is_tiled for each in collector.members.values()
        )
        self.may_run_out = bool(collector.tables) or any(
            each.may_run_out for each in collector.members.values()
        )
        # A dictionary comes last, as it may set aside what it owns once those have dealt with a launch.
        tallies: dict[ir.Accumulator, MemberTally] = {
            accumulator: member.open(host, storage) for accumulator, member in collector.members.items()
        }
        for dictionary, table in collector.tables.items():
            owned = [
                (tallies[each], collector.cells_of(each))
                for each, owner in collector.owners.items()
                if owner is table
            ]
            gatherer = gatherer_for(collector.accumulators.index(dictionary))
            tallies[dictionary] = DictionaryTally(table, owned, host, storage, gatherer)
        for tally in tallies.values():
            tally.limit_bytes = host.growing_bytes // max(growing, 1)
        self._tallies = tallies
        self._fitting: int | None = None  # positions, once a launch has been too long for the memory
        self._renew()

    def _renew(self) -> None:
        self._storage.clear()
        for accumulator, tally in self._tallies.items():
            if accumulator not in self._collector.owners:
                tally.renew(accumulator.keys or 1)

    def most_positions(self) -> int | None:
        limits = (tally.most_positions() for tally in self._tallies.values())
        return min(filter(None, (self._fitting, *limits)), default=None)

    def before(self, launch: Launch) -> None:
        self._positions = launch.stop - launch.start
        for tally in self._tallies.values():
            tally.plan(launch)
        self._storage.prepare()
        for tally in self._tallies.values():
            tally.prepare()

    def save(self) -> None:
        self._storage.save()

    def arguments(self, launch: Launch) -> list[Buffer]:
        return self._storage.arguments()

    def results(self, launch: Launch) -> list[Extent]:
        extents = [each for tally in self._tallies.values() for each in tally.results(launch)]
        return [*self._storage.status_extents(), *extents]

    def after(self, launch: Launch) -> None:
        status = self._storage.status()
        for tally in self._tallies.values():
            tally.after(launch, status)
        if self._fitting and 2 * self._positions > self._fitting:
            self._fitting += self._fitting // 4 + 1

    def restore(self) -> None:
        self._status = self._storage.status()
        self._storage.restore()

    def make_room(self, force: bool = False) -> bool:
        if sum(tally.make_room(self._status, force) for tally in self._tallies.values()):
            self._fitting = None if force else self._fitting
            return True
        self._fitting = self._positions // 2
        return False

    def drain(self) -> dict[int, Part]:
        parts = {
            place: Owned() if accumulator in self._collector.owners else self._tallies[accumulator].take(None)
            for place, accumulator in enumerate(self._collector.accumulators)
        }
        self._renew()
        return parts
