"""fanfold beside its peers: `python -m benchmarks --help`."""

import os

# An idle thread pool that spins takes cores from whatever is timed next. These are read as libraries load.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
