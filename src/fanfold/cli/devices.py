"""`fanfold devices`."""

from fanfold.devices.selection import survey


def list_devices() -> int:
    statuses = survey()
    width = max(len(status.name) for status in statuses)
    for status in statuses:
        print(f"{status.name:{width}}  {'usable' if status.usable else 'unusable':8}  {status.detail}")
    return 0
