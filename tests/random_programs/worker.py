"""The process that tries mappers, and may crash. It tells its supervisor of each step beforehand."""

import contextlib
import faulthandler
import os
import time
import warnings

import guard_pages

import fanfold as ff
from fanfold.cluster.strategies import NAMES
from random_programs.comparison import all_devices, find_difference, interpreters, is_refusal, report, shrink
from random_programs.mappers import random_program
from random_programs.reductions import find_reduced_difference


def _devices(kinds, seed):
    devices = all_devices() if "cpu" in kinds else interpreters()
    if "cuda" in kinds:
        import cuda_stand_in

        cuda_stand_in.install()
    makers = {
        "threads": lambda: ff.cpu(3),
        "opencl": ff.opencl,
        "cuda": ff.cuda,
        "fpga": lambda: ff.fpga(stalls=0.3, seed=seed),
        "mpi": lambda: ff.mpi(3, strategy=NAMES[seed % len(NAMES)]),
    }
    return devices | {kind: make() for kind, make in makers.items() if kind in kinds}


def serve(connection, side, shrinks):
    """Receives a seed and kinds of device. Sends "begin", "ran" or "refused" by run, and then "end"."""
    faulthandler.enable()
    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, of casts in plain Python
    os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")  # its vectoriser takes seconds
    guard_pages.guard_cpu_memory(side)

    @contextlib.contextmanager
    def turn(name):
        connection.send(("begin", name))
        start, outcome = time.monotonic(), "ran"
        try:
            yield
        except ff.CompileError as error:
            outcome = "refused" if is_refusal(error) else outcome
            raise
        finally:
            connection.send((outcome, name, time.monotonic() - start))

    def examine(program, devices):
        compiled = {name: device for name, device in devices.items() if name not in interpreters()}
        for find, tried in (find_difference, devices), (find_reduced_difference, compiled):
            if difference := find(program, tried, turn):
                if not shrinks:
                    return f"seed {program.seed}: {difference.kind}: {difference.detail}"
                connection.send(("shrinking",))
                return report(*shrink(program, tried, difference, find))
        return None

    while request := connection.recv():
        seed, kinds = request
        connection.send(("end", examine(random_program(seed), _devices(kinds, seed))))
