"""Jobs spread over the ranks of an MPI cluster.

`caller/` runs in the user's process, `lead/` on rank 0, and `rank/` on every rank.
"""
