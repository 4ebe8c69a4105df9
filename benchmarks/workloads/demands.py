"""Counts of the work in a job, from which its share of the machine's limit follows.

An operation is one add, multiply, comparison, conversion, shift, rotation or xor of 32 bits, in the algorithm
as it is written. One of 64 bits counts twice. Nothing is counted for loads, loop control or the reduction.
"""

from benchmarks.limits import ARITHMETIC, READING
from benchmarks.workloads.workload import Demand

# For four words. A round of Threefry is two adds, rotations and xors, and every fourth adds the key.
# A round of Philox is two multiplications to 64 bits, and four xors.
BLOCK = {"threefry": 20 * 6 + 5 * 4, "threefry13": 13 * 6 + 3 * 4, "philox": 10 * (2 * 2 + 4)}
UNIFORM = 3  # shift, convert, scale
# By bits: an allowance for the reduction and polynomial of exp, log, sin or cos.
FUNCTION = {32: 15, 64: 2 * 25}


def arithmetic(**parts):
    counted = " + ".join(f"{count:,.0f} {part.replace('_', ' ')}" for part, count in parts.items())
    return Demand(ARITHMETIC, sum(parts.values()), counted)


def reading(bytes_a_unit):
    return Demand(READING, bytes_a_unit, "the input, once")
