"""The kinds of bolt."""
