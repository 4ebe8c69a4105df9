"""From IR to C: one emitter and one skeleton, for every dialect."""
