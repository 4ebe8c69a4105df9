"""Keyed results that stay on the ranks, each of which holds one range of the keys."""
