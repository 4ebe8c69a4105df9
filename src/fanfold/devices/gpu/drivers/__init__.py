"""Thin drivers over the vendors' libraries. Whatever the two have in common is in `runtime`."""
