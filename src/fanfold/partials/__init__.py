"""Partial results: flat, device-independent buffers that merge exactly."""

from fanfold.partials.whole import decided_at, merge

__all__ = ["decided_at", "merge"]
