"""Seeded generators of random kernels and mappers. `python -m random_programs --help`, from tests/."""
