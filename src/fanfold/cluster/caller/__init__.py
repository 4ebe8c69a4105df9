"""The user's process: it reaches rank 0, sends it rounds, and holds all that has been counted."""
