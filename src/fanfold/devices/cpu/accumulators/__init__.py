"""For each kind of accumulator: the code that feeds it, and how the host drains it."""
