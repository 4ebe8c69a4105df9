"""Streams: the two applications, small tuples, and memory under a slow sink."""
