"""What the serial bridge and its host say to each other. docs/fpga.md describes it."""

import enum
import struct

BAUD = 1_000_000
# A command, an address and a count. Numbers are little-endian.
HEADER = struct.Struct("<BHH")
# The bridge forgets a command that is interrupted for this many bits.
PATIENCE_BITS = 200_000


class Command(enum.IntEnum):
    READ = 0xA0
    READ_REPEATEDLY = 0xA1
    WRITE = 0xA2
    WRITE_REPEATEDLY = 0xA3
    SEND = 0xA4
