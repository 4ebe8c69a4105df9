"""Map-reduce for Python, compiled, with exact and reproducible results."""
