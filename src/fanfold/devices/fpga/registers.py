"""The register map, which the top level and the host driver share. docs/fpga-interface.md describes it."""

import enum

MAGIC_NUMBER = int.from_bytes(b"FANF", "little")
MAP_VERSION = 1
ADDRESS_BITS = 16
IDENTITY_WORDS = 4


class Register(enum.IntEnum):
    """Byte addresses of 32-bit words."""

    MAGIC = 0x00
    VERSION = 0x04
    CORES = 0x08
    IDENTITY = 0x10
    STATUS = 0x20
    CYCLES = 0x24  # two words
    RESULT = 0x2C
    CONTROL = 0x30
    ROUTE = 0x34
    STRIDE = 0x38
    MEMORY = 0x40
    MEMORY_DATA = 0x44
    FIRST = 0x800  # core k's is 8 * k further on
    COUNT = 0x804
    PARAMS = 0x1000


PARAM_WORDS = ((1 << ADDRESS_BITS) - Register.PARAMS) // 4


class Control(enum.IntEnum):
    CLEAR = 1
    RUN = 2
    DRAIN = 4


class Status(enum.IntEnum):
    BUSY = 1
    FAILED = 2
    DECIDED = 4
    RESULT = 8


# A result beat starts with a tag: its source in the low half, and its core in the high half.
NO_SOURCE, FAILURE_SOURCE, FIRST_ACCUMULATOR_SOURCE = 0, 1, 2
