"""Rewrites that every device shares. None changes a bit of a result, or which error is raised."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from fanfold.compiler import ir


def optimize(
    kernel: ir.Kernel,
    bounds: Mapping[ir.Value, tuple[int, int]] | None = None,
    inspect: Callable[[ir.Kernel], None] | None = None,
) -> ir.Kernel:
    """A kernel with the same meaning, position and arguments."""
    return kernel
