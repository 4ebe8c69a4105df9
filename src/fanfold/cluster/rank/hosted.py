"""A rank's side of a job's code and data."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fanfold.cluster.modules import provide
from fanfold.cluster.parcels import Parcel, readable, unpack
from fanfold.cluster.rank.seats import Seat
from fanfold.cluster.setups import CompiledSetup, PlainSetup, Setting
from fanfold.cluster.wire import CompiledWire, PlainWire, Wire
from fanfold.compiler.binding import Roots
from fanfold.compiler.snapshot import Snapshot, unchanging
from fanfold.devices.cpu import Cpu
from fanfold.devices.cpu.targets import target_named
from fanfold.devices.python import Python
from fanfold.devices.python.briefing import adopt_job
from fanfold.devices.python.exceptions import packed_exception
from fanfold.devices.python.shipping import Shared
from fanfold.devices.selection import select
from fanfold.errors import ArgumentError, InputError
from fanfold.inputs.files.paths import File
from fanfold.inputs.pieces import Piece, placed
from fanfold.inputs.source import SideBySide, Source
from fanfold.partials.budget import memory_budget
from fanfold.planning.call import Call
from fanfold.planning.plain import PlainWork

_UNREAD = object()


class Resident:
    """It is unpickled once, so that caches know the object from job to job."""

    def __init__(self, parcel: Parcel) -> None:
        self.parcel = readable(parcel)
        for extent in self.parcel.extents:
            unchanging(extent)
        self._value: Any = _UNREAD

    def value(self, **how: Any) -> Any:
        if self._value is _UNREAD:
            self._value = unpack(self.parcel, {}, **how)
        return self._value


class Hosted:
    """Making one is quick. `load` is not, and may be called on any thread."""

    wire: Wire[Any]
    work: Any

    def __init__(self, setup: Parcel, residents: Mapping[int, Resident], seat: Seat) -> None:
        self._residents = dict(residents)
        self._parcels = {token: each.parcel for token, each in residents.items()}
        self._packed_setup = setup
        self._seat = seat
        self._shared = Shared()
        self._lock = threading.Lock()
        self._setup: CompiledSetup | PlainSetup | None = None
        self._packed_scene: Parcel | None = None
        self._scene: Any = None
        self._files: tuple[File, ...] = ()
        self.lacks: frozenset[int] = frozenset()
        self.pieces: dict[int, Any] = {}  # a few that are loaded, and have records yet to be dealt

    def show(self, scene: Parcel) -> None:
        self._packed_scene, self._scene = readable(scene), None

    def load(self) -> None:
        with self._lock:
            if self._setup is None:
                setup = unpack(self._packed_setup, self._parcels)
                self._take_on(setup.setting)
                (self._load_compiled if isinstance(setup, CompiledSetup) else self._load_plain)(setup)
                self._setup = setup

    def _take_on(self, setting: Setting) -> None:
        self._files = setting.files
        if self._seat.is_remote:
            self.lacks = frozenset(number for number, file in enumerate(setting.files) if not _is_here(file))
        if self._seat.owns_process:
            for name, value in setting.variables.items():
                os.environ.pop(name, None) if value is None else os.environ.update({name: value})
            if not setting.variables["FANFOLD_MEMORY"]:
                os.environ["FANFOLD_MEMORY"] = str(memory_budget() // self._seat.neighbours)

    def _load_compiled(self, setup: CompiledSetup) -> None:
        from fanfold.devices.cpu.kernels import adopt
        from fanfold.planning.compiled import KernelWork

        devices = select(setup.setting.on)
        assert not isinstance(devices, Python)
        sized = [
            replace(each, threads=self._seat.cores) if isinstance(each, Cpu) and not each.threads else each
            for each in devices
        ]
        entry, built = self._residents[setup.kernel].value()
        for cpu in [each for each in sized if isinstance(each, Cpu)][:1]:
            adopt(entry.translation.kernel, target_named(cpu.target), built)
        arguments = _filled(setup.arguments, self._shown()[0])
        self.work = KernelWork(entry, arguments, sized, setup.setting.positions)
        self.wire = CompiledWire(self.work.outline, self.work.combine)

    def _load_plain(self, setup: PlainSetup) -> None:
        device, briefing = select(setup.setting.on), setup.briefing
        assert isinstance(device, Python)
        if self._seat.owns_process:
            with contextlib.suppress(OSError):
                os.chdir(briefing.folder)
            sys.path[:] = dict.fromkeys([*briefing.path, *sys.path])
        provide(self._residents[setup.modules].value(), owns_process=self._seat.owns_process)
        try:
            program = adopt_job(briefing, self._shared)
            params = program.params | {
                name: Snapshot(self._residents[token].value(loads=Shared().loads))
                for name, token in setup.constants.items()
            }
        except Exception as error:
            raise ArgumentError(
                f"a rank cannot unpickle the job: {type(error).__name__}: {error}."
            ) from error
        self.work = PlainWork(Call(program.mapper, program.reducer, params, dict), _Unseen(setup), device)
        self.wire = PlainWire(program.reducer, self._shared)

    @property
    def _is_plain(self) -> bool:
        return isinstance(self._setup, PlainSetup)

    def opened(self, parcel: Parcel) -> Any:
        how = {"loads": self._shared.loads} if self._is_plain else {}
        return unpack(parcel, self._parcels, self._packed_scene, self._files, **how)

    def _shown(self) -> Any:
        if self._scene is None:
            assert self._packed_scene is not None
            self._scene = self.opened(self._packed_scene)
        return self._scene

    def arguments_of_span(self, data: Parcel | None) -> Any:
        if self._is_plain:
            return self._shown()[0] if data is None else self.opened(data)
        return _filled(self.work.arguments, self._shown()[0] if data is None else self.opened(data))

    def arguments_of_piece(self, piece: Piece, loaded: Source, first: int) -> Any:
        source: Source = placed(loaded, first, piece)
        if len(parts := self._shown() if self._is_plain else self._shown()[1]) > 1:
            source = SideBySide(tuple(source if part is None else part for part in parts), source.length)
        if self._is_plain:
            return source
        absent: Any = None
        arguments = self.work.entry.translation.rebind(
            Roots(source, absent, absent, absent), self.work.arguments
        )
        if arguments is None:
            raise InputError(
                "a piece of the input needs different code from the first: its types have changed."
            )
        return arguments

    def packed(self, error: BaseException) -> bytes:
        """An exception of the user's keeps its traceback. One that compiled code has raised has none."""
        return packed_exception(error, self._shared)

    def close(self) -> None:
        if self._is_plain:
            self.work.close()


class _Unseen:
    """Each task brings its own source."""

    length = None

    def __init__(self, setup: PlainSetup) -> None:
        self.types = setup.types

    def record(self, position: int) -> tuple[Any, ...]:
        raise AssertionError("a task came without its source")


def _filled(arguments: Any, of_input: Mapping[int, Any]) -> tuple[Any, ...]:
    return tuple([of_input.get(place, each) for place, each in enumerate(arguments)])


def _is_here(file: File) -> bool:
    try:
        os.close(file.open())
    except InputError:
        return False
    return True
