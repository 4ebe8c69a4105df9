"""Topologies on Apache Storm. Storm places the tasks, carries batches between them and tracks their acks.

Each task is a Python process under the Java adapter, running the same spout or bolt as the embedded runner.
"""
