"""A run whose stretches go to a cluster. All else, from `until` to checkpoints, is as on one machine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from fanfold.cluster.caller import cutting
from fanfold.cluster.caller.link import Link
from fanfold.cluster.caller.linking import existing_ranks, link_of
from fanfold.cluster.caller.listing import Listing
from fanfold.cluster.caller.scheduler import ClusterScheduler
from fanfold.cluster.caller.shipment import CompiledShipment, PlainShipment, Shipment, setting_of
from fanfold.cluster.parcels import Packer
from fanfold.cluster.spread.result import with_spread_results_placed
from fanfold.cluster.strategies import Traits, chosen
from fanfold.cluster.target import Mpi
from fanfold.compiler import ir
from fanfold.devices.cpu import Cpu
from fanfold.devices.cpu.cores import usable_cores
from fanfold.devices.protocol import Device
from fanfold.devices.python import Python
from fanfold.devices.selection import On, select
from fanfold.inputs.mapped import file_mapping_of
from fanfold.inputs.pieces import Piece
from fanfold.inputs.reading import InBatches, PiecewiseReading, Reading, read
from fanfold.inputs.source import Source
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork
from fanfold.running import Path, Run, Runnable, Until
from fanfold.scheduling.report import Report

if TYPE_CHECKING:
    from fanfold.cluster.caller.existing import Existing
    from fanfold.planning.compiled import CompiledWork

T = TypeVar("T")

_WHOLE_BYTES = 1 << 16  # a smaller input goes to every rank with the job


def run_on(
    target: Mpi,
    call: Call,
    inputs: Sequence[Any],
    until: Until | None,
    progress: bool | None,
    checkpoint: Path | None,
) -> Runnable:
    def run(link: Link) -> Runnable:
        if target.spread:
            from fanfold.cluster.spread.running import SpreadJob  # which builds on this module

            return SpreadJob(target, link, call, inputs, until, progress, checkpoint)
        return ClusterRun(target, link, call, inputs, until, progress, checkpoint)

    ranks = existing_ranks(target)
    return run(link_of(target)) if ranks is None else _OnEveryRank(ranks, run)


class ClusterRun(Run):
    scheduler_class = ClusterScheduler

    def __init__(self, target: Mpi, link: Link, call: Call, inputs: Sequence[Any], *options: Any) -> None:
        self._target, self._link = target, link
        self._is_windowed = self._is_explaining = False
        super().__init__(call, inputs, target.on, *options)

    def _select(self, on: On) -> Python | tuple[Device, ...]:
        """Only the ranks need have their devices. The caller's CPU merges and finishes."""
        several = on if isinstance(on, list | tuple) else [on]
        chosen = [select(each) for each in several]
        if not chosen or any(isinstance(each, Python) for each in chosen):
            return Python() if isinstance(select(on), Python) else ()
        cpus = [each[0] for each in chosen if isinstance(each, tuple) and isinstance(each[0], Cpu)]
        cpu = cpus[0] if cpus else Cpu()
        # Code for the same share of the work is the same code, which the ranks then find in the cache.
        return (replace(cpu, threads=cpu.threads or max(usable_cores() // self._link.workers, 1)),)

    def _read(self, inputs: Sequence[Any], *, compiled: bool) -> Reading:
        inputs = with_spread_results_placed(inputs, self._link, compiled=compiled)
        self._mappings = list(filter(None, map(file_mapping_of, inputs)))
        plain = [np.asarray(each) if type(each) is np.memmap else each for each in inputs]
        return read(plain, compiled=compiled)

    def _plan(self, source: Source) -> CompiledWork | PlainWork:
        if not self._is_explaining:
            self._link.launch()
        if isinstance(self._devices, Python):
            return PlainWork(self._call, source, self._devices)
        from fanfold.planning.compiled import CompiledWork  # loads the compiler

        is_large = cutting.bytes_in(source) * (source.length or 0) > _WHOLE_BYTES
        self._is_windowed = self._pieces is None and (is_large or isinstance(self._reading, InBatches))
        devices: Any = select(self._target.on) if self._is_explaining else self._devices
        sample = cutting.cut(source, 0, 0) if self._is_windowed else source
        return CompiledWork(self._call, sample, devices, self._positions)

    @property
    def _positions(self) -> int | None:
        length = self._reading.length
        return None if length is None else -(-length // self._link.workers)

    def _strategy(self, work: CompiledWork | PlainWork) -> Any:
        accumulators = () if isinstance(work, PlainWork) else work.outline.accumulators
        traits = Traits(
            ranks=self._link.workers,
            stops=work.stops,
            is_even=work.cost is not None,
            has_hashed_keys=any(isinstance(each, ir.Dictionary) for each in accumulators),
            is_pieced=self._pieces is not None,
        )
        return chosen(self._target.strategy, self._target.window, traits)

    def _new_scheduler(self, source: Source) -> ClusterScheduler:
        work, pieces, packer = self._work, self._pieces, Packer(self._link.residents, self._mappings)
        assert work is not None
        files = [each.file for each in self._mappings] if pieces is None else pieces.files
        changed = self._link.changed_variables() if isinstance(work, PlainWork) else ()
        setting = setting_of(self._target.on, self._positions, files, changed)
        shipment: Shipment
        if isinstance(work, PlainWork):
            shipment = PlainShipment(self._call, source, setting, packer, pieced=pieces is not None)
        else:
            cpu = cast(tuple[Cpu], self._devices)[0]
            shipment = CompiledShipment(
                work, cpu, setting, packer, pieced=pieces is not None, windowed=self._is_windowed
            )
        listing = None
        if pieces is not None and self._supply is not None:
            listing = Listing(self._supply, pieces.total, shipment)
        strategy = self._strategy(work)
        return self.scheduler_class(
            self._link, work, shipment, source, listing, strategy, self._tick_function()
        )

    def _arguments_of_batch(self, source: Source) -> Source:
        return source

    def _arguments_of_piece(self, piece: Piece, loaded: Source, first: int) -> None:
        """The ranks bind their own. This raises if the piece goes on past an input beside it."""
        assert isinstance(self._reading, PiecewiseReading)
        self._reading.source_of(piece, loaded, first)

    def _close(self) -> None:
        if isinstance(self._scheduler, ClusterScheduler):
            self._scheduler.close()
        super()._close()

    def explain(self) -> str:
        self._is_explaining = True
        return super().explain()

    def _explanation(self, work: CompiledWork | PlainWork) -> str:
        heading = f'On {self._link.workers} MPI ranks, by the strategy "{self._strategy(work).name}".'
        return f"{heading} Each runs this:\n\n{work.explain()}"


class _OnEveryRank:
    """Rank 0 makes the run. The others work for it, and are given what it returns, yields or raises."""

    def __init__(self, ranks: Existing, make: Callable[[Link], Runnable]) -> None:
        self._ranks, self._make = ranks, make
        self._report: Report | None = None

    def _once(self, result_of: Callable[[Runnable], T]) -> T:
        def with_report(link: Link) -> tuple[T, Report]:
            run = self._make(link)
            return result_of(run), run.report()

        result, self._report = self._ranks.from_lead(with_report)
        return result

    def to_end(self) -> Any:
        return self._once(lambda run: run.to_end())

    def explain(self) -> str:
        return self._once(lambda run: run.explain())

    def watch(self) -> Generator[Any, None, None]:
        ranks = self._ranks
        if not ranks.is_lead:
            yield from ranks.follow()
            return
        with ranks.leading(), contextlib.closing(self._make(ranks).watch()) as values:
            for value in values:
                ranks.share(value)
                yield value

    def report(self) -> Report:
        assert self._report is not None
        return self._report
