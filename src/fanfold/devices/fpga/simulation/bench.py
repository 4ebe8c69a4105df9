"""A design on the test bench of bench.cpp. Calls into it release the GIL."""

from __future__ import annotations

import ctypes
import math
import time
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.fpga.design import Design
from fanfold.devices.fpga.host.bus import Outgrown
from fanfold.devices.fpga.simulation.verilator import compile_model, runtime_library
from fanfold.errors import DeviceError

_SLICE_SECONDS = 0.02
_LITE = "awvalid awready wvalid wready bvalid bready arvalid arready rvalid rready awaddr araddr wdata rdata"
_GLUE = """
extern "C" void create(VerilatedContext* context, Device* pins) {{
    auto* model = new Model(context);
    pins->model = model;
    pins->evaluate = [](void* model) {{ static_cast<Model*>(model)->eval_step(); }};
    pins->destroy = [](void* model) {{ delete static_cast<Model*>(model); }};
    {}
}}
"""
_POINTER, _SIZE, _WORD = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "open": (_POINTER, _POINTER, _SIZE, _SIZE, _WORD, ctypes.c_uint64),
    "close": (None, _POINTER),
    "write": (ctypes.c_bool, _POINTER, _WORD, _WORD, _POINTER, _SIZE),
    "read": (ctypes.c_bool, _POINTER, _WORD, _WORD, _POINTER, _SIZE),
    "send": (None, _POINTER, _POINTER, _SIZE),
    "wait": (None, _POINTER, ctypes.c_double),
    "serial": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "received": (_SIZE, _POINTER),
    "take": (None, _POINTER, _POINTER),
}


def axi_model(design: Design, cores: int, optimize: bool) -> ctypes.CDLL:
    pins = {"clock": "aclk", "reset": "aresetn", "irq": "irq"} | {
        pin: f"s_axi_{pin}" for pin in _LITE.split()
    }
    streams = {"out": "m_axis", "in": "s_axis"} if design.record_bytes else {"out": "m_axis"}
    for ours, theirs in streams.items():
        pins |= {f"{ours}_{pin}": f"{theirs}_t{pin}" for pin in ("valid", "ready", "data")}
    verilog = design.axi_verilog(cores)
    return compile_model(verilog, design.name, _glue(pins), optimize=optimize, starts_in_reset=True)


def _glue(pins: dict[str, str]) -> str:
    return _GLUE.format("\n    ".join(f"pins->{ours} = &model->{theirs};" for ours, theirs in pins.items()))


class _Bench:
    def __init__(self, model: ctypes.CDLL, *settings: int) -> None:
        self._library = runtime_library()
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(self._library, f"bench_{name}")
            function.restype, function.argtypes = result, arguments
        self._bench = self._library.bench_open(ctypes.cast(model.create, _POINTER), *settings)
        # At exit, another thread may still be clocking it.
        weakref.finalize(self, self._library.bench_close, self._bench).atexit = False

    def _take(self) -> NDArray[np.uint8]:
        data = np.empty(self._library.bench_received(self._bench), np.uint8)
        self._library.bench_take(self._bench, data.ctypes.data)
        return data


class SimulatedBus(_Bench):
    """A `Bus`. Each stream's partner pauses on a fraction `stalls` of the cycles."""

    name = "the simulation"
    user: object = None
    patience = math.inf  # the seconds of simulating that are left before it is outgrown

    def __init__(self, model: ctypes.CDLL, design: Design, cores: int, stalls: float, seed: int) -> None:
        super().__init__(model, cores * design.record_bytes, 4 * design.beat_words, int(stalls * 2**32), seed)
        self.receives = design.sends_while_running
        self._sending: NDArray[np.uint8] | None = None

    def read(self, address: int, count: int, repeat: bool = False) -> NDArray[np.uint32]:
        words = np.empty(count, np.uint32)
        self._transfer(self._library.bench_read, address, words, repeat)
        return words

    def write(self, address: int, words: NDArray[np.uint32], repeat: bool = False) -> None:
        self._transfer(self._library.bench_write, address, np.ascontiguousarray(words), repeat)

    def _transfer(self, function: Any, address: int, words: NDArray[np.uint32], repeat: bool) -> None:
        if not function(self._bench, address, 0 if repeat else 4, words.ctypes.data, len(words)):
            raise DeviceError(f"the simulated design did not answer at address {address:#06x}.")

    def send(self, beats: NDArray[np.uint8]) -> None:
        self._sending = np.ascontiguousarray(beats)
        self._library.bench_send(self._bench, self._sending.ctypes.data, len(beats))

    def wait(self) -> None:
        if self.patience <= 0:
            raise Outgrown
        began = time.thread_time()
        self._library.bench_wait(self._bench, _SLICE_SECONDS)
        self.patience -= time.thread_time() - began

    def receive(self) -> NDArray[np.uint32]:
        return self._take().view(np.uint32)


class SimulatedBoard(_Bench):
    """The serial top level, seen from the other end of its two wires."""

    def __init__(self, design: Design, cores: int) -> None:
        pins = {"clock": "clk", "reset": "rstn", "rx": "rx", "tx": "tx", "phase": "phase"}
        model = compile_model(design.serial_verilog(cores), f"{design.name}_serial", _glue(pins))
        super().__init__(model, 0, 0, 0, 0)

    def exchange(self, data: bytes, idle_bits: int = 100) -> bytes:
        """What the design sends while it is given these bytes, and for a little longer."""
        self._library.bench_serial(self._bench, data, len(data), idle_bits)
        return self._take().tobytes()
