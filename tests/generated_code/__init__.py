"""The code that the examples compile to."""
