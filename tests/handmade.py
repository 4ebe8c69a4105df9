"""Builds small kernels by hand, and compares what kernels mean."""

from dataclasses import replace

from fanfold.compiler import ir
from fanfold.compiler.builder import Builder, constant
from fanfold.compiler.interpreter import CheckFailed, Machine
from fanfold.compiler.passes import optimize
from fanfold.compiler.printer import format_kernel
from fanfold.compiler.types import Type
from fanfold.compiler.verifier import verify


def meaning(kernel, arguments, positions):
    """For each position, what it emits or how it fails, as text that tells -0.0 from 0.0."""
    machine, outcomes = Machine(kernel, arguments), []
    for position in positions:
        try:
            emissions = machine.record(position)
            outcomes.append(repr([(kernel.accumulators.index(a), key, row) for a, key, row in emissions]))
        except CheckFailed as failed:
            outcomes.append(f"{failed.exception!r} at {failed.location}")
    return outcomes


def optimized_alike(kernel, arguments, positions, bounds=None):
    """The optimised kernel, once it is seen to be valid after every pass and to mean the same."""
    verify(kernel)
    before = format_kernel(kernel)
    optimized = optimize(kernel, bounds, inspect=verify)
    assert format_kernel(kernel) == before, "the passes changed their input"
    expected, found = (meaning(each, arguments, positions) for each in (kernel, optimized))
    assert found == expected, f"{before}\nbecame\n\n{format_kernel(optimized)}"
    return optimized
