"""Finds devices, and opens each once."""

from __future__ import annotations

import importlib
import os
import threading
from types import ModuleType

from fanfold.devices.gpu.drivers.protocol import Capabilities, Kind
from fanfold.devices.gpu.runtime.context import Context
from fanfold.errors import DeviceError

_lock = threading.Lock()
_contexts: dict[tuple[Kind, int], Context] = {}
_started_in: dict[Kind, int] = {}  # the process that first used each library


def list_devices(kind: Kind) -> list[Capabilities]:
    """Never empty: if there is none, an error says why."""
    devices: list[Capabilities] = _library(kind).list_devices()
    if not devices:
        raise DeviceError(
            f'the {kind} driver finds no device. Check that the GPU is visible, or use on="cpu".'
        )
    return devices


def open_context(kind: Kind, index: int) -> Context:
    library = _library(kind)
    with _lock:
        if (kind, index) not in _contexts:
            devices = list_devices(kind)
            if index >= len(devices):
                known = ", ".join(f'"{kind}:{place}" ({each.model})' for place, each in enumerate(devices))
                raise DeviceError(f'there is no device "{kind}:{index}". Use {known}.')
            if obstacle := devices[index].obstacle:
                raise DeviceError(f'{kind}:{index} cannot be used: {obstacle}. Use on="cpu".')
            _contexts[kind, index] = Context(library.Driver(index))
        return _contexts[kind, index]


def _library(kind: Kind) -> ModuleType:
    library = importlib.import_module(f"fanfold.devices.gpu.drivers.{kind}")
    if _started_in.setdefault(kind, os.getpid()) != os.getpid():
        raise DeviceError(
            f"{kind} cannot be used after a fork, since the parent process has used it. "
            'Start workers with multiprocessing.get_context("spawn"), or use on="cpu".'
        )
    return library
