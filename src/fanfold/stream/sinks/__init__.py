"""The kinds of sink."""
