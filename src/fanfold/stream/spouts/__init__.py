"""The kinds of spout."""
