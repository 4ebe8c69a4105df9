"""Rank 0: it cuts a round into tasks, deals them, and watches over the other ranks."""
