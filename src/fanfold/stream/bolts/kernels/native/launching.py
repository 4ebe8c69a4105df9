"""The engine for the user's own function. A batch is one transfer in, one launch and one transfer out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.gpu import Gpu
from fanfold.devices.gpu.drivers.protocol import BuildFailed, Function
from fanfold.devices.gpu.runtime.context import Context
from fanfold.devices.gpu.runtime.streams import Argument, Extent
from fanfold.devices.selection import On
from fanfold.devices.selection import select as select_devices
from fanfold.errors import ArgumentError, CompileError, DeviceError
from fanfold.stream.bolts.kernels.engine import Outcome
from fanfold.stream.bolts.kernels.native.definition import Native
from fanfold.stream.bolts.kernels.native.index import Packed, Plan, converted, packed
from fanfold.stream.bolts.kernels.native.signature import Parameter
from fanfold.stream.bolts.kernels.native.wrapper import ENTRY, FAILED, params_of, source_for
from fanfold.stream.failures import Failure, culprits, survivors
from fanfold.stream.values import Columns, Values, select

_GROUP_THREADS = 128
_MOST_GROUPS = 1 << 20
_LOG_CHARACTERS = 4000


@dataclass
class _Batch:
    places: NDArray[np.intp]  # of the tuples that are packed
    packed: Packed | None = None
    failures: list[Failure] = field(default_factory=list)


class Launcher:
    def __init__(self, native: Native, params: Mapping[str, Any], on: On) -> None:
        self._native, self._plan = native, Plan(native, native.fields(params))
        self._context = _device(native, on).open()
        self._function = _built(self._plan, self._context)
        self._stream = self._context.stream()
        self._params = {each.name: each for each in params_of(self._plan)}
        self._resident: dict[str, list[Argument]] = {}
        self.set_params(params)

    def set_params(self, params: Mapping[str, Any]) -> None:
        if unknown := params.keys() - self._params.keys():
            raise ArgumentError(f"the kernel has no param {unknown.pop()!r}: it has {list(self._params)}.")
        self._resident |= {name: self._sent(self._params[name], value) for name, value in params.items()}

    def _sent(self, parameter: Parameter, value: Any) -> list[Argument]:
        try:
            array = converted(parameter, value)
        except ValueError as error:  # NumPy's too, for rows of different lengths
            raise ArgumentError(f"cannot use this param: {error}") from None
        if not parameter.is_array:
            return [parameter.dtype.type(array)]
        self._stream.write(buffer := self._context.allocate(array.nbytes), array)
        return [buffer, np.int64(array.size)]

    def pack(self, values: Values) -> _Batch:
        batch = _Batch(np.arange(len(values)))
        try:
            batch.packed = packed(self._plan, values)
        except Exception as error:
            batch.failures = culprits(values, error, self._error_of)
            batch.places = survivors(len(values), batch.failures)
            batch.packed = packed(self._plan, select(values, batch.places)) if len(batch.places) else None
        return batch

    def _error_of(self, values: Values) -> Exception | None:
        try:
            packed(self._plan, values)
        except Exception as error:
            return error
        return None

    def run(self, batch: _Batch) -> Outcome:
        if batch.packed is None:
            return Outcome(failures=batch.failures, refusal=batch.failures[0][1])
        native, results = self._native, self._launch(batch.packed)
        slots = batch.packed.offsets("emits", native.emits)
        counts = room = np.diff(slots)
        if native.signature.counts:
            counts = results[: 4 * len(room)].view(np.uint32).astype(np.int64)
            for tuple_ in np.flatnonzero(counts > room).tolist():
                batch.failures.append(
                    (int(batch.places[tuple_]), self._failure(counts[tuple_], room[tuple_]))
                )
                counts[tuple_] = 0
        parents = np.repeat(np.arange(len(counts)), counts)
        ordinals = np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
        outputs = [
            self._unpacked(batch.packed, output, results[start:], parents, ordinals)
            for output, start in zip(native.signature.outputs, batch.packed.output_starts, strict=True)
        ]
        values = outputs[0] if len(outputs) == 1 else Columns(tuple(outputs))
        return Outcome([(batch.places[parents], values)], batch.failures)

    def close(self) -> None:
        self._resident.clear()

    def _launch(self, batch: Packed) -> NDArray[np.uint8]:
        context, stream = self._context, self._stream
        inputs, outputs = context.allocate(batch.size), context.allocate(batch.output_size)
        stream.write_all(inputs, batch.pieces)
        stream.fill(outputs)
        if total := batch.total("threads", self._native.threads):
            threads = min(_GROUP_THREADS, self._function.max_threads)
            params = [argument for name in self._params for argument in self._resident[name]]
            arguments = inputs, outputs, np.int64(batch.count), np.int64(total), *params
            stream.launch(self._function, min(-(-total // threads), _MOST_GROUPS), threads, arguments)
        stream.fetch([Extent(outputs, 0, outputs.size)])
        return stream.read(outputs, np.uint8)

    def _unpacked(
        self, batch: Packed, output: Parameter, data: NDArray[np.uint8], parents: Any, ordinals: Any
    ) -> Values:
        native, elements = self._native, data.view(output.dtype)
        if output.shape is None and callable(native.length):
            lengths = np.diff(batch.offsets("length", native.length))[parents]
            starts = batch.sections["element offsets"][parents] + ordinals * lengths
            return [
                elements[start:][:size] for start, size in zip(starts.tolist(), lengths.tolist(), strict=True)
            ]
        shape: Any = output.shape or (() if native.length is None else (native.length,))
        slots = batch.offsets("emits", native.emits)
        items = elements[: slots[-1] * math.prod(shape)].reshape(-1, *shape)
        return items if len(parents) == len(items) else items[slots[parents] + ordinals]

    def _failure(self, status: int, room: int) -> Exception:
        name = self._native.signature.name
        if status >= FAILED:
            return RuntimeError(f"{name}() returned {FAILED - status or -FAILED}")
        return OverflowError(f"{name}() returned {status}, and emits= allows {room}")


def _device(native: Native, on: On) -> Gpu:
    kind = "opencl" if native.language == "opencl" else "cuda"
    match select_devices(kind if on is None else on):
        case (Gpu() as gpu,) if gpu.kind == kind:
            return gpu
    raise DeviceError(
        f'a function in language="{native.language}" runs on one "{kind}" device, not on={on!r}.'
    )


def _built(plan: Plan, context: Context) -> Function:
    native, source = plan.native, source_for(plan)
    try:
        if native.language != "ptx":
            return context.build(source, [ENTRY])[ENTRY]
        from fanfold.devices.gpu.drivers import cuda, linking

        assert isinstance(context.driver, cuda.Driver)
        image = linking.linked(source, native.source, context.capabilities.architecture)
        return context.driver.load(image, [ENTRY])[ENTRY]
    except BuildFailed as error:
        log = error.log.strip()[:_LOG_CHARACTERS]
        raise CompileError(f"{context.name} cannot build {native.signature.name}():\n{log}") from None
