"""A smoke test on MPICH, in an environment that has that library and not Open MPI."""


def devices():
    return {}
