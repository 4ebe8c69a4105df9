"""The caller's side of a job's code and data: what the ranks are sent, and how their replies are read.

A compiled job is translated here, once. The ranks get its kernel and arguments, and never see the mapper.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fanfold.cluster.caller import cutting
from fanfold.cluster.exact_pickles import exactly
from fanfold.cluster.messages import Window
from fanfold.cluster.modules import users_modules
from fanfold.cluster.parcels import Packer, Parcel, pack
from fanfold.cluster.setups import CompiledSetup, PlainSetup, Setting, StandIn, stand_in_for
from fanfold.cluster.wire import CompiledWire, PlainWire, Wire
from fanfold.compiler import ir, survey
from fanfold.compiler.snapshot import Snapshot, is_unchanging
from fanfold.devices.cpu import Cpu
from fanfold.devices.cpu.targets import target_named
from fanfold.devices.protocol import Span
from fanfold.devices.python.briefing import briefing_of
from fanfold.devices.python.exceptions import unpacked_exception
from fanfold.devices.python.plain import plain_program
from fanfold.devices.python.remote import unpicklable
from fanfold.devices.python.shipping import Shared
from fanfold.errors import ArgumentError
from fanfold.inputs.arrays import Elements
from fanfold.inputs.files.paths import File
from fanfold.inputs.pieces import Piece, Placed
from fanfold.inputs.source import SideBySide, Source
from fanfold.inputs.trials import Trials
from fanfold.inputs.windows import window
from fanfold.planning.call import Call
from fanfold.reducers import Outline
from fanfold.scheduling.pace import GUESSED_OPERATIONS_PER_SECOND

if TYPE_CHECKING:
    from fanfold.planning.compiled import CompiledWork
    from fanfold.planning.translations import Translated

_WINDOW_BYTES = 1 << 22


class Shipment:
    """`show` comes first, and again for each batch."""

    wire: Wire[Any]
    setup: Parcel
    scene: Parcel
    kind: int | None = None
    guessed_rate = 0.0
    windowed = False

    def __init__(self, setting: Setting, packer: Packer) -> None:
        self.packer, self.files = packer, setting.files
        self._shared = Shared()
        self._source: Source = Elements(())

    def show(self, source: Source, start: int) -> None:
        raise NotImplementedError

    def window(self, start: int, stop: int, carried: bool) -> Window:
        raise NotImplementedError

    def parcel_of(self, piece: Piece) -> Parcel:
        raise NotImplementedError

    def exception_from(self, data: bytes) -> BaseException:
        return unpacked_exception(data, self._shared)

    def _bounded(self, start: int, stop: int) -> int:
        size = cutting.bytes_in(self._source)
        return min(stop, start + max(int(_WINDOW_BYTES / size), 1)) if size else stop


def setting_of(on: Any, positions: int | None, files: Sequence[File], changed: Iterable[str]) -> Setting:
    variables = {name: os.environ.get(name) for name in ("FANFOLD_CACHE", "FANFOLD_MEMORY", *changed)}
    return Setting(on, positions, tuple(files), variables)


def _beside_piece(source: Source) -> tuple[Source | None, ...]:
    parts = source.sources if isinstance(source, SideBySide) else (source,)
    return tuple(None if isinstance(part, Placed) else part for part in parts)


class CompiledShipment(Shipment):
    def __init__(
        self, work: CompiledWork, cpu: Cpu, setting: Setting, packer: Packer, *, pieced: bool, windowed: bool
    ) -> None:
        """If the job is `windowed`, its work was planned for a source that has been through `cutting.cut`."""
        super().__init__(setting, packer)
        self._work, self._pieced, self.windowed = work, pieced, windowed
        entry = work.entry
        self.wire = CompiledWire(work.outline, work.combine)
        self.kind = self.packer.resident(entry, functools.partial(_kernel_parcel, entry, cpu, pieced))
        self.guessed_rate = GUESSED_OPERATIONS_PER_SECOND / work.cost if work.cost else 0.0
        of_source = entry.translation.rebind(work.roots, (None,) * len(work.arguments))
        assert of_source is not None
        self._places = [place for place, each in enumerate(of_source) if each is not None]
        others = [each if own is None else None for each, own in zip(work.arguments, of_source, strict=True)]
        self.setup = self.packer.pack(exactly(CompiledSetup(setting, self.kind, others)))

    def show(self, source: Source, start: int) -> None:
        self._source = source
        arguments = self._arguments(cutting.cut(source, start, start) if self.windowed else source)
        self.scene = self.packer.pack(exactly((arguments, _beside_piece(source) if self._pieced else ())))

    def _arguments(self, source: Source) -> dict[int, Any]:
        work = self._work
        arguments = work.arguments if source is work.roots.source else work.arguments_for(source)
        return {place: arguments[place] for place in self._places}

    def window(self, start: int, stop: int, carried: bool) -> Window:
        stop = self._bounded(start, stop)
        arguments = self._arguments(cutting.cut(self._source, start, stop))
        return Window(stop, self.packer.pack(exactly(arguments), self.scene, carried=carried))

    def parcel_of(self, piece: Piece) -> Parcel:
        return self.packer.pack(exactly(piece), self.scene)

    def exception_from(self, data: bytes) -> BaseException:
        error = super().exception_from(data)
        if isinstance(error, StandIn):
            classes = _exceptions_of(self._work.entry)
            return classes[int(error.args[0])](*error.args[1:])
        return error


def _kernel_parcel(entry: Translated, cpu: Cpu, pieced: bool) -> Parcel:
    """With the code that the caller has compiled, and without the user's classes."""
    from fanfold.devices.cpu.kernels import prepare
    from fanfold.planning.translations import Translated

    translation, kernel = entry.translation, entry.translation.kernel
    absent: Any = None
    bare = replace(
        translation, emitted=None, folded={}, bind=absent, rebind=translation.rebind if pieced else absent
    )
    outline = Outline(None, kernel.accumulators, translation.paths, {}, kernel.owners)
    classes = _exceptions_of(entry)

    def stand_in(cls: type) -> Any:
        return (stand_in_for, (cls.__name__, classes.index(cls))) if cls in classes else None

    built = prepare(kernel, target_named(cpu.target), entry.name).built
    return pack(exactly((Translated(bare, outline, entry.cost, entry.stops), built), stand_in))


def _exceptions_of(entry: Translated) -> list[type[BaseException]]:
    blocks = survey.bodies_of(entry.translation.kernel)
    raised = (
        each.failure.exception for block in blocks for each in ir.walk(block) if isinstance(each, ir.Check)
    )
    return [cls for cls in dict.fromkeys(raised) if cls.__module__ != "builtins"]


class PlainShipment(Shipment):
    def __init__(self, call: Call, source: Source, setting: Setting, packer: Packer, *, pieced: bool) -> None:
        super().__init__(setting, packer)
        self._pieced = pieced
        program = plain_program(call.mapper, call.reducer, source, call.params)
        constants = {
            name: self.packer.resident(value, functools.partial(_constant_parcel, name, value))
            for name, value in call.params.items()
            if isinstance(value, Snapshot)
        }
        params = {name: value for name, value in program.params.items() if name not in constants}
        briefing = briefing_of(replace(program, params=params), self._shared)._replace(environment={})
        modules = users_modules()
        token = self.packer.resident(modules, lambda: pack(exactly(modules)))
        self.setup = pack(exactly(PlainSetup(setting, briefing, token, constants, source.types)))
        self.wire = PlainWire(call.reducer, self._shared)

    def _packed(self, value: Any, carried: bool = True) -> Parcel:
        return self.packer.pack(
            lambda set_aside: self._shared.dumps(value, set_aside=set_aside), carried=carried
        )

    def show(self, source: Source, start: int) -> None:
        self._source = source
        self.windowed = not self._pieced and not _is_generated(source)
        if self.windowed:
            self._packed(_arrays_in(source))  # so that those of an ff.const become residents
        try:
            self.scene = self._packed(
                _beside_piece(source) if self._pieced else () if self.windowed else (source,)
            )
        except Exception as error:
            raise ArgumentError(f"the input cannot be sent to another process: {error}.") from None

    def window(self, start: int, stop: int, carried: bool) -> Window:
        stop = self._bounded(start, stop)
        try:
            return Window(stop, self._packed(window(self._source, start, stop), carried))
        except Exception as error:
            failure = unpicklable(self._source, Span(start, stop), error)
        if failure.position > start:  # one of these may fail first
            return self.window(start, failure.position, carried)
        return Window(start + 1, self._packed(_Unsendable(failure.exception)))

    def parcel_of(self, piece: Piece) -> Parcel:
        return self._packed(piece)


def _constant_parcel(name: str, constant: Snapshot) -> Parcel:
    try:
        return pack(lambda set_aside: Shared().dumps(constant.value, set_aside=set_aside))
    except Exception as error:
        raise ArgumentError(f"the param {name!r} cannot be sent to another process: {error}.") from None


def _is_generated(source: Source) -> bool:
    if isinstance(source, SideBySide):
        return all(map(_is_generated, source.sources))
    return isinstance(source, Trials) or (isinstance(source, Elements) and isinstance(source.array, range))


def _arrays_in(source: Source) -> list[Any]:
    parts = source.sources if isinstance(source, SideBySide) else (source,)
    arrays = [part.array for part in parts if isinstance(part, Elements)]
    return [array for array in arrays if isinstance(array, np.ndarray) and is_unchanging(array)]


class _Unsendable:
    """In place of a record that cannot be pickled."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def record(self, position: int) -> tuple[Any, ...]:
        raise self._error
