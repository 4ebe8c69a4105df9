"""`fanfold devices`."""

from fanfold.cluster.caller.mpiexec import describe_mpi
from fanfold.devices.selection import DeviceStatus, survey


def list_devices() -> int:
    statuses = [*survey(), DeviceStatus("mpi", *describe_mpi())]
    width = max(len(status.name) for status in statuses)
    for status in statuses:
        print(f"{status.name:{width}}  {'usable' if status.usable else 'unusable':8}  {status.detail}")
    return 0
