"""Partial results: flat, device-independent buffers that merge exactly."""
