"""A run whose stretches go to a cluster. All else, from `until` to checkpoints, is as on one machine."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from fanfold.cluster import cutting, mpiexec
from fanfold.cluster.launched import end_kept, launched
from fanfold.cluster.link import Link
from fanfold.cluster.listing import Listing
from fanfold.cluster.parcels import Packer
from fanfold.cluster.scheduler import ClusterScheduler
from fanfold.cluster.shipment import CompiledShipment, PlainShipment, Shipment, setting_of
from fanfold.cluster.spread.result import with_spread_results_placed
from fanfold.cluster.strategies import Traits, chosen
from fanfold.cluster.target import Mpi
from fanfold.compiler import ir
from fanfold.devices.cpu import Cpu
from fanfold.devices.cpu.cores import usable_cores
from fanfold.devices.protocol import Device
from fanfold.devices.python import Python
from fanfold.devices.selection import On, select
from fanfold.errors import DeviceError
from fanfold.inputs.mapped import file_mapping_of
from fanfold.inputs.pieces import Piece
from fanfold.inputs.reading import InBatches, PiecewiseReading, Reading, read
from fanfold.inputs.source import Source
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork
from fanfold.running import Path, Run, Runnable, Until
from fanfold.scheduling.report import Report

if TYPE_CHECKING:
    from fanfold.cluster.existing import Existing
    from fanfold.planning.compiled import CompiledWork

T = TypeVar("T")

_WHOLE_BYTES = 1 << 16  # a smaller input goes to every rank with the job
_LAUNCHERS_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK")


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

    link: Any = link_of(target)
    return _OnEveryRank(link, run) if is_under_launcher() else run(link)


def is_under_launcher() -> bool:
    return any(name in os.environ for name in _LAUNCHERS_VARIABLES)


def _layout_of(target: Mpi) -> mpiexec.Layout:
    hosts = target.hosts or (("localhost", usable_cores()),)
    return mpiexec.layout_of(target.ranks or sum(count for _, count in hosts), hosts)


def close_ranks(target: Mpi) -> None:
    end_kept(_layout_of(target))


def link_of(target: Mpi) -> Link:
    if not is_under_launcher():
        return launched(_layout_of(target))
    mpiexec.require_mpi4py()
    if os.environ.get("OMPI_MCA_mpi_ft_enable") == "1":  # after a death, Finalize may wait for the dead
        os.environ.setdefault("OMPI_MCA_async_mpi_finalize", "1")
    from fanfold.cluster.existing import existing  # starts MPI

    ranks = existing()
    if target.hosts is not None or target.ranks not in (None, ranks.workers):
        raise DeviceError(
            f"this process is one of {ranks.workers} ranks that mpiexec or srun has started, and cannot "
            'start others. Use them with on="mpi", or run the script with plain python.'
        )
    return ranks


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
        ranks = self._ranks
        if not ranks.is_lead:
            (shared,) = ranks.follow()
        else:
            with ranks.leading():
                run = self._make(ranks)
                shared = result_of(run), run.report()
                ranks.share(shared)
        result: T
        result, self._report = shared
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
