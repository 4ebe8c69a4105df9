"""The serial top level in Verilator, at the far end of a pseudo-terminal: all of a board but its PLL."""

import contextlib
import os
import select
import threading
import time

import numpy as np
import pytest
from bits import assert_same_bits

import fanfold as ff
from fanfold.cli.fpga import plan_of

pytestmark = pytest.mark.suite("fpga")


def weighted(x, *, weights, limit):
    assert x < limit, "too large"
    return weights[x & 3] + x


JOB = ff.Job(weighted, (ff.collect, ff.sum))
PARAMS = {"weights": np.array([2**40, -3, 5, -(2**50)]), "limit": 1000}
NUMBERS = np.random.default_rng(1).integers(0, 1000, 301, np.int16)


@contextlib.contextmanager
def serial_port(exchange):
    """The name of a port whose other end gives `exchange` what it reads, and writes what that returns."""
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    done = threading.Event()

    def serve():
        reply = b""
        while not done.is_set():
            readable, _, _ = select.select([ours], [], [], 0 if reply else 0.002)
            reply = exchange(os.read(ours, 65536) if readable else b"")
            os.write(ours, reply)

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        server.join()
        os.close(ours)
        os.close(theirs)


@pytest.fixture
def board():
    from fanfold.devices.fpga.design import design_for
    from fanfold.devices.fpga.simulation.bench import SimulatedBoard

    return SimulatedBoard(design_for(plan_of(JOB, [NUMBERS], PARAMS)), cores=2)


def test_a_board_runs_its_job_with_any_params_and_reports_errors(board):
    with serial_port(board.exchange) as port:
        on = ff.fpga(port, timeout=30)
        run = JOB.run(NUMBERS, params=PARAMS, on=on)
        assert_same_bits(run.value, JOB(NUMBERS, params=PARAMS, on="python"))
        facts = run.report.devices[f"fpga:{port}"].facts
        assert (facts["simulated"], facts["cores"]) == (False, 2)

        with pytest.raises(AssertionError, match="too large") as caught:
            JOB(NUMBERS, params=PARAMS | {"limit": 990}, on=on)
        assert f"record {np.argmax(NUMBERS >= 990)}" in "".join(caught.value.__notes__)

        other = PARAMS | {"weights": np.arange(4)}
        assert_same_bits(JOB(NUMBERS[:9], params=other, on=on), JOB(NUMBERS[:9], params=other, on="python"))


def test_a_board_with_another_jobs_bitstream_is_refused(board):
    with serial_port(board.exchange) as port, pytest.raises(ff.DeviceError, match="bitstream of another job"):
        ff.mapreduce(weighted, ff.sum, NUMBERS, params=PARAMS, on=ff.fpga(port, timeout=30))


def test_a_damaged_byte_is_noticed(board):
    def noisy(data):
        return board.exchange(data.replace(NUMBERS[:1].tobytes(), bytes(2)))

    with serial_port(noisy) as port, pytest.raises(ff.DeviceError, match="failed its checksum"):
        JOB(NUMBERS[:9], params=PARAMS, on=ff.fpga(port, timeout=30))


def test_the_bridge_forgets_half_a_command(board):
    from fanfold.devices.fpga.serial_protocol import HEADER, PATIENCE_BITS, Command

    board.exchange(HEADER.pack(Command.WRITE, 0x1000, 9) + b"ab", idle_bits=PATIENCE_BITS + 10)
    assert board.exchange(HEADER.pack(Command.READ, 0, 1))[:4] == b"FANF"


def test_a_board_that_does_not_answer_times_out():
    with serial_port(lambda data: b"") as port:
        began = time.monotonic()
        with pytest.raises(ff.DeviceError, match=rf"the board on {port} did not answer within 0\.1 s"):
            JOB(NUMBERS, params=PARAMS, on=ff.fpga(port, timeout=0.1))
    assert time.monotonic() - began < 20


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(ff.DeviceError, match=r"cannot open .*absent"):
        JOB(NUMBERS, params=PARAMS, on=f"fpga:{tmp_path / 'absent'}")
