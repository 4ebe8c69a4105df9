"""Seeded generators of random kernels and mappers, and the comparisons that they feed."""
