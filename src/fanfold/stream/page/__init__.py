"""A live page of a running topology, and its figures for Prometheus."""
