"""Jobs on MPI ranks: `python -m benchmarks.cluster --help`."""
