"""Machine code for this process, for kernels and for the loops that read files."""
