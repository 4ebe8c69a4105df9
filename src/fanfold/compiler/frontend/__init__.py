"""Turns Python functions into IR, by running their bytecode on symbolic values."""
