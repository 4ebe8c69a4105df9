"""Elementary functions in the kernel language."""
