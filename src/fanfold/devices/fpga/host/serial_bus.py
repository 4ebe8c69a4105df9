"""A board on a serial port."""

from __future__ import annotations

import binascii
import contextlib
import time
import weakref

import numpy as np
from numpy.typing import NDArray

from fanfold.devices.fpga.serial_protocol import BAUD, HEADER, PATIENCE_BITS, Command
from fanfold.errors import DeviceError

_MOST_BYTES = 4096  # in one command, which then takes 40 ms
_POLL_SECONDS = 0.001


class SerialBus:
    """A `Bus`. Each reply ends with a CRC of its command and itself, so a damaged byte is never believed."""

    receives = False
    user: object = None

    def __init__(self, port: str, timeout: float) -> None:
        import serial

        self.name = f"the board on {port}"
        self._timeout = timeout
        self._unsent = np.empty((0, 0), np.uint8)
        self._appetite = 1
        self._in_step = True
        try:
            self._line = serial.Serial(port, BAUD, timeout=timeout, write_timeout=timeout, exclusive=True)
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"cannot open {port}: {getattr(error, 'strerror', None) or error}. "
                "`python -m serial.tools.list_ports` lists the serial ports."
            ) from error
        weakref.finalize(self, self._line.close)
        # An FTDI adapter otherwise holds each reply back for 16 ms.
        with contextlib.suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._line.set_low_latency_mode(True)

    def read(self, address: int, count: int, repeat: bool = False) -> NDArray[np.uint32]:
        command, data = Command.READ_REPEATEDLY if repeat else Command.READ, b""
        for done in range(0, count, _MOST_BYTES // 4):
            words = min(count - done, _MOST_BYTES // 4)
            data += self._ask(HEADER.pack(command, address + 4 * done * (not repeat), words), 4 * words)
        return np.frombuffer(data, "<u4")

    def write(self, address: int, words: NDArray[np.uint32], repeat: bool = False) -> None:
        command = Command.WRITE_REPEATEDLY if repeat else Command.WRITE
        for done in range(0, len(words), _MOST_BYTES // 4):
            part = words[done : done + _MOST_BYTES // 4].astype("<u4")
            self._ask(HEADER.pack(command, address + 4 * done * (not repeat), len(part)) + part.tobytes(), 0)

    def send(self, beats: NDArray[np.uint8]) -> None:
        self._unsent, self._appetite = beats, _MOST_BYTES

    def wait(self) -> None:
        if not len(self._unsent):
            time.sleep(_POLL_SECONDS)
            return
        beats = self._unsent[: max(min(self._appetite, _MOST_BYTES // self._unsent.shape[1]), 1)]
        reply = self._ask(HEADER.pack(Command.SEND, 0, len(beats)) + beats.tobytes(), 2)
        taken = int.from_bytes(reply, "little")
        self._unsent, self._appetite = self._unsent[taken:], 2 * taken

    def receive(self) -> NDArray[np.uint32]:
        return np.empty(0, np.uint32)

    def _ask(self, request: bytes, size: int) -> bytes:
        try:
            if not self._in_step:
                time.sleep(1.5 * PATIENCE_BITS / BAUD)
                self._line.reset_input_buffer()
            self._in_step = False
            self._line.write(request)
            reply: bytes = self._line.read(size + 2)
        except OSError as error:
            raise DeviceError(f"lost {self.name}: {error}") from error
        if len(reply) < size + 2:
            raise DeviceError(
                f"{self.name} did not answer within {self._timeout:g} s. Check the port, and load the "
                "bitstream that `fanfold fpga build` writes."
            )
        if binascii.crc_hqx(request + reply[:size], 0) != int.from_bytes(reply[size:], "little"):
            raise DeviceError(
                f"a reply from {self.name} failed its checksum. Check the cable, and that the board holds a "
                "bitstream from `fanfold fpga build`."
            )
        self._in_step = True
        return reply[:size]
