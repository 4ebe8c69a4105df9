"""Jobs spread over the ranks of an MPI cluster."""
